"""The record under OUT: numbered, immutable Parquet parts, and one JSON file a run."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.screening.row import FORMAT_VERSION, SCHEMA
from sslvnet.system.threads import map_ahead


class Parts:
    """A folder of Parquet files that are only ever added, each under the next number."""

    def __init__(self, folder: str, drafts: str) -> None:
        self.folder, self.drafts = folder, drafts

    def numbers(self) -> list[int]:
        names = (re.fullmatch(r"part-(\d{9})\.parquet", n) for n in storage.names_in(self.folder))
        return [int(name[1]) for name in names if name]

    def read(self, number: int, columns: Sequence[str] | None = None) -> pa.Table:
        path = self._path(number)
        try:
            file = pq.ParquetFile(
                path if storage.is_local(path) else io.BytesIO(storage.read(path))
            )
            version = int((file.schema_arrow.metadata or {}).get(b"sslvnet_format", 0))
            if version != FORMAT_VERSION:
                raise UserError(f"{path} has results format {version}. Upgrade sslvnet to read it.")
            return file.read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise UserError(f"{path} is damaged. Restore it from a backup. ({error})") from error

    def stream(
        self, numbers: Sequence[int], columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        threads = 1 if storage.is_local(self.folder) else 8
        return map_ahead(lambda number: self.read(number, columns), numbers, threads)

    def publish(self, number: int, table: pa.Table) -> None:
        """Raises `FileExistsError` if another run has taken the number."""
        buffer = io.BytesIO()
        pq.write_table(table.replace_schema_metadata(SCHEMA.metadata), buffer, compression="zstd")
        try:
            storage.write(self._path(number), buffer.getvalue(), replace=False, drafts=self.drafts)
        except FileExistsError:
            # A retry after a lost reply finds its own first attempt.
            if storage.read(self._path(number)) != buffer.getvalue():
                raise

    def _path(self, number: int) -> str:
        return storage.join(self.folder, f"part-{number:09d}.parquet")


class Record:
    def __init__(self, out: str) -> None:
        self.out = storage.resolve(out)
        self.state = storage.join(self.out, "state")
        self.results = Parts(storage.join(self.out, "results"), self.state)
        self.versions = Parts(storage.join(self.state, "versions"), self.state)
        """New versions of files whose bytes proved the same. Losing them costs only a reread."""

    def run_ids(self) -> list[str]:
        names = storage.names_in(storage.join(self.out, "runs"))
        return [
            name.removesuffix(".json") for name in names if re.fullmatch(r"\w[\w-]*\.json", name)
        ]

    def read_run(self, run_id: str) -> dict[str, Any]:
        return dict(json.loads(storage.read(self.run_path(run_id))))

    def write_run(self, run: dict[str, Any]) -> None:
        storage.write(
            self.run_path(run["run_id"]), json.dumps(run, indent=1).encode(), drafts=self.state
        )

    def run_path(self, run_id: str) -> str:
        return storage.join(self.out, "runs", f"{run_id}.json")


def existing_record(out: str) -> Record:
    record = Record(out)
    if not record.run_ids() and not record.results.numbers():
        raise UserError(f"{record.out} holds no screening runs.")
    return record

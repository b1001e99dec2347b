"""A folder of Parquet files that are only ever added, each under the next number."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.system.threads import map_ahead

FORMAT_VERSION = 2
Upgrades = dict[int, Callable[[pa.Table], pa.Table]]
"""For each older format, the step to the next."""


class Parts:
    def __init__(self, folder: str, drafts: str, upgrades: Upgrades | None = None) -> None:
        self.folder, self.drafts, self.upgrades = folder, drafts, upgrades or {}

    def numbers(self) -> list[int]:
        names = (re.fullmatch(r"part-(\d{9})\.parquet", n) for n in storage.names_in(self.folder))
        return [int(name[1]) for name in names if name]

    def last(self) -> int:
        return max(self.numbers(), default=0)

    def read(self, number: int, columns: Sequence[str] | None = None) -> pa.Table:
        """In today's format."""
        with self._opened(number) as (file, version):
            steps = [step for older, step in self.upgrades.items() if older >= version]
            if not steps or (columns and set(columns) <= set(file.schema_arrow.names)):
                return file.read(columns, use_threads=False)
            table = file.read(use_threads=False)
        for step in steps:
            table = step(table)
        return table.select(columns or table.column_names)

    def stream(
        self, numbers: Sequence[int], columns: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        threads = 1 if storage.is_local(self.folder) else 8
        return map_ahead(lambda number: self.read(number, columns), numbers, threads)

    def note(self, number: int) -> dict[str, Any]:
        """What was published with the part."""
        with self._opened(number) as (file, _):
            return dict(json.loads(file.schema_arrow.metadata.get(b"sslvnet_note", "{}")))

    def publish(self, number: int, table: pa.Table, note: dict[str, Any] | None = None) -> None:
        """Raises `FileExistsError` if another run has taken the number."""
        data = encode(table, note or {})
        try:
            storage.write(self.path(number), data, replace=False, drafts=self.drafts)
        except FileExistsError:
            # A retry after a lost reply finds its own first attempt.
            if storage.read(self.path(number)) != data:
                raise

    def append(self, table: pa.Table, note: dict[str, Any] | None = None) -> None:
        self.publish(self.last() + 1, table, note)

    def path(self, number: int) -> str:
        return storage.join(self.folder, f"part-{number:09d}.parquet")

    @contextmanager
    def _opened(self, number: int) -> Iterator[tuple[pq.ParquetFile, int]]:
        path = self.path(number)
        damaged = f"{path} is damaged. Restore it from a backup."
        data = storage.read(path)
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            version = int((file.schema_arrow.metadata or {}).get(b"sslvnet_format", 0))
            if not version:
                raise UserError(f"{path} was not written by sslvnet. Restore it from a backup.")
            if version > FORMAT_VERSION:
                raise UserError(f"{path} has results format {version}. Upgrade sslvnet to read it.")
            yield file, version
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{damaged} ({' '.join(str(error).split())})") from error


def encode(table: pa.Table, note: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    metadata = {"sslvnet_format": str(FORMAT_VERSION), "sslvnet_note": json.dumps(note)}
    table = table.replace_schema_metadata(metadata)
    pq.write_table(table, buffer, compression="zstd", write_page_checksum=True)
    return buffer.getvalue()

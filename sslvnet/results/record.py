"""The record under OUT: numbered, immutable Parquet parts, and one JSON file a run."""

import json
import re
from datetime import datetime

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.outputs import LABELS
from sslvnet.results.parts import Parts
from sslvnet.results.run import Run
from sslvnet.results.upgrades import UPGRADES


class Record:
    def __init__(self, out: str) -> None:
        self.out = storage.resolve(out)
        self.state = storage.join(self.out, "state")
        self.results = Parts(storage.join(self.out, "results"), self.state, UPGRADES)
        self.verdicts = Parts(
            storage.join(self.out, "verdicts"), storage.join(self.state, "verdicts")
        )
        self.erasures = Parts(storage.join(self.out, "erasures"), self.state)
        """One part an erasure, with the `marks` by which its files are left alone."""
        self.versions = Parts(storage.join(self.state, "versions"), self.state)
        """New versions of files whose bytes proved the same. Losing them costs only a reread."""
        self.erased_versions = Parts(storage.join(self.state, "erased"), self.state)
        """The same for erased files, as `marks`."""
        self.erasing = storage.join(self.state, "erasing.json")

    def require_no_erasure(self) -> None:
        if storage.exists(self.erasing):
            raise UserError(
                f"An erasure in {self.out} is unfinished. Run the same `sslvnet erase` again."
            )

    def run_ids(self) -> list[str]:
        names = storage.names_in(storage.join(self.out, "runs"))
        return [
            name.removesuffix(".json") for name in names if re.fullmatch(r"\w[\w-]*\.json", name)
        ]

    def read_run(self, run_id: str) -> Run:
        path = self.run_path(run_id)
        try:
            stored = dict(json.loads(storage.read(path)))
            times = {
                k: datetime.fromisoformat(v) for k, v in stored.items() if v and k.endswith("_at")
            }
            stored.update(times)
            run = Run(**stored)
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{path} is damaged. Restore it, or delete it: it holds no results."
            ) from error
        # A kill can fall between a part and the run's next save. The part holds the counts too.
        if run.outcome == "running" and (last := self.results.last()):
            note = self.results.note(last)
            if note.get("run_id") == run_id and note["rows_added"] > run.rows_added:
                vars(run).update(note)
        return run

    def last_run(self) -> Run | None:
        return next(map(self.read_run, self.run_ids()[-1:]), None)

    def write_run(self, run: Run) -> None:
        text = json.dumps(run.as_dict(), indent=1)
        storage.write(self.run_path(run.run_id), text.encode(), drafts=self.state)

    def run_path(self, run_id: str) -> str:
        return storage.join(self.out, "runs", f"{run_id}.json")

    def model_path(self, model_id: str) -> str:
        return storage.join(self.out, "models", f"{model_id}.json")

    def labels(self) -> list[str]:
        """Of every model that has screened here."""
        names = storage.names_in(storage.join(self.out, "models"))
        models = (
            json.loads(storage.read(self.model_path(n[:-5]))) for n in names if n.endswith(".json")
        )
        outputs = (output for model in models for output in model["operating_point"]["outputs"])
        return list(dict.fromkeys((*LABELS, *(o["name"] for o in outputs if o["kind"] == "label"))))

    def picture(self, uri: str) -> str:
        """Where a row's picture is now, since OUT may have moved."""
        names = uri.split("/")
        return storage.join(self.out, *names[-4 if names[-4:-3] == ["gradcam"] else -3 :])


def existing_record(out: str) -> Record:
    record = Record(out)
    if not record.run_ids() and not record.results.numbers():
        raise UserError(f"{record.out} holds no screening runs.")
    return record

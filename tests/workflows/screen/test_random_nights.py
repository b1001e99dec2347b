"""Random histories of an archive, against a plain model of the rules of identity."""

import random
import shutil
import threading
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import pytest

from sslvnet.io import storage
from sslvnet.results.record import Record
from sslvnet.results.sql.database import Database
from sslvnet.workflows.retract import retract
from sslvnet.workflows.verify import verify
from tests.helpers import sql
from tests.nights import SITES, YEAR, put

KINDS = ["no_finding"] * 5 + ["refer", "review", "ungradable", "cut"]


class Photo(NamedTuple):
    """A file's text holds the year that it was written in, and a serial number."""

    path: str
    text: str

    @property
    def kind(self):
        return self.text.split()[0]

    @property
    def patient(self):
        return self.path.split("/")[1].lower(), self.path.split("/")[-1][0]

    @property
    def visit(self):
        return self.patient, self.path.rpartition("/")[0].lower(), self.text.split()[1]

    @property
    def eye(self):
        return self.path.split("_")[1]

    @property
    def view(self):
        return tuple(self.path.split("_")[1:])


class Model:
    def __init__(self):
        self.results, self.retracted = set(), set()

    def stands(self, photo):
        return (photo.text, photo.patient, photo.eye) not in self.retracted

    def screen(self, files):
        here = {Photo(*each) for each in files.items()}
        elsewhere = {p.text for p in here if self.stands(p) or p not in self.results}
        outliving = {p for p in self.results if p.path not in files and p.kind != "cut"}
        self.results = here | {p for p in outliving if p.text not in elsewhere}

    def worklist(self):
        visits, names = defaultdict(list), defaultdict(list)
        for photo in filter(self.stands, sorted(self.results)):
            visits[photo.visit].append(photo)
            names[photo.text].append(photo)

        def counts(photo):
            own = [other for other in names[photo.text] if other.patient == photo.patient]
            fullest = max(own, key=lambda p: len({each.text for each in visits[p.visit]}))
            return photo.kind == "cut" or photo == fullest

        def decide(photos):
            kinds = {p.kind for p in photos}
            shared = any(
                o.patient != p.patient for p in photos if p.kind != "cut" for o in names[p.text]
            )
            good = {p.view for p in photos if p.kind == "no_finding"}
            if "refer" in kinds:
                return "refer"
            if shared or "review" in kinds:
                return "review"
            if any(p.view not in good for p in photos):
                return "ungradable"
            return "no_finding" if len({p.eye for p in photos}) == 2 else "review"

        counted = (list(filter(counts, photos)) for photos in visits.values())
        return sorted(
            (*photos[0].patient, decide(photos), len(photos)) for photos in counted if photos
        )


class Archive:
    """Paths are ROOT/SITE/FOLDER/PATIENT_EYE_FIELD."""

    def __init__(self, top, rng):
        self.top, self.rng, self.root, self.files = top, rng, "r0", {}

    def _write(self, text):
        pick = self.rng.choice
        folder = f"{self.root}/{pick(['north', 'north', 'North', 'south'])}/{pick('aab')}"
        path = (
            f"{folder}/{pick('112')}_{pick(['left', 'right'])}_{pick(['macula', 'macula', 'disc'])}"
        )
        self.files[path] = text
        put(self.top / path, text, age=YEAR * int(text.split()[1]))
        return path

    def add(self):
        self._write(f"{self.rng.choice(KINDS)} {self.rng.choice('0001')} {self.rng.random()}")

    def copy(self):
        self._write(self.files[self.rng.choice(list(self.files))])

    def delete(self, path=None):
        if len(self.files) > 1:
            path = path or self.rng.choice(list(self.files))
            (self.top / path).unlink()
            del self.files[path]

    def rename(self):
        old = self.rng.choice(list(self.files))
        if self._write(self.files[old]) != old:
            self.delete(old)

    def move(self):
        whole, serial = self.rng.random() < 0.5, self.rng.randrange(10**9)
        old = self.root if whole else self.rng.choice(list(self.files)).rpartition("/")[0]
        new = f"r{serial}" if whole else f"{old.rpartition('/')[0]}/f{serial}"
        shutil.move(self.top / old, self.top / new)
        self.root = new if whole else self.root
        self.files = {
            new + path[len(old) :] if path.startswith(old + "/") else path: text
            for path, text in self.files.items()
        }


class Killed(BaseException):
    pass


def dying_after(writes):
    write, left = storage.write, iter(range(writes))

    def write_or_die(*arguments, **options):
        if next(left, None) is None:
            raise Killed
        write(*arguments, **options)

    return write_or_die


def play(night, tmp_path, monkeypatch, db, seed):
    rng, out, model = random.Random(seed), str(tmp_path / "out"), Model()
    archive, retractions = Archive(tmp_path, rng), 0
    settings = {"db": db, "pattern": SITES, "commit_seconds": 1e-9, "report": False}
    changes = [archive.add] * 4 + [
        archive.copy,
        archive.delete,
        archive.rename,
        archive.rename,
        archive.move,
    ]

    def worklist():
        visits = sql(out, "SELECT * FROM worklist", db)
        return sorted(
            (v["site"].lower(), v["patient_id"], v["decision"], v["images"]) for v in visits
        )

    for _ in range(4):
        archive.add()
    for _ in range(8):
        for change in rng.choices(changes, k=3):
            change()
        if rng.random() < 0.5:
            threads = set(threading.enumerate())
            with monkeypatch.context() as patch, suppress(Killed):
                patch.setattr(storage, "write", dying_after(rng.randrange(12)))
                night(tmp_path / archive.root, out, **settings)
            for thread in set(threading.enumerate()) - threads:
                if "(run)" in thread.name:
                    thread.join()
        night(tmp_path / archive.root, out, **settings)
        model.screen(archive.files)
        assert worklist() == model.worklist()
        standing = [p for p in sorted(model.results) if p.kind != "cut" and model.stands(p)]
        if standing and rng.random() < 0.3:
            photo = rng.choice(standing)
            retractions += len(retract(out, db, [str(tmp_path / photo.path)], "misfiled"))
            model.retracted.add((photo.text, photo.patient, photo.eye))
            assert worklist() == model.worklist()
        before = sql(out, "SELECT * FROM worklist", db)
        database = Database(Record(out), db)
        database.rebuild()
        database.engine.dispose()
        assert sql(out, "SELECT * FROM worklist", db) == before
    assert verify(out, db).problems == []
    added = sum(run["rows_added"] for run in sql(out, "SELECT * FROM runs", db))
    assert added + retractions == len(sql(out, "SELECT id FROM results", db))


@pytest.mark.parametrize("seed", range(6))
def test_on_sqlite(night, tmp_path, monkeypatch, seed):
    play(night, tmp_path, monkeypatch, None, seed)


def test_on_postgresql(night, tmp_path, monkeypatch, postgres):
    play(night, tmp_path, monkeypatch, postgres, 100)

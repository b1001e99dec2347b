"""The SQL copy of a record. It follows Parquet, and can always be rebuilt from it."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.record import Record, existing_record
from sslvnet.results.sql import bulk, load, tables
from sslvnet.results.sql.engine import ReadOnly, Server, Unreachable
from sslvnet.results.sql.migrations import HEAD, VERSION_TABLE, upgrade
from sslvnet.results.visits.rules import Rules


class Database(Server):
    def __init__(self, record: Record, url: str | None = None) -> None:
        """`url` falls back on $SSLVNET_DB, then on an SQLite file."""
        super().__init__(url or os.environ.get("SSLVNET_DB") or default_file(record))
        self.record = record
        self._claimed = False

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that has waited for every other writer."""
        with self.connect() as connection:
            bulk.begin_writing(connection)
            yield connection

    def claim(self) -> None:
        """Migrate, and make this the record's own database. Raises if it is another's."""
        if self._claimed:
            return
        with self.connect() as connection:
            ready = _revision(connection) == HEAD and self._is_mine(connection)
        if not ready:
            with self.writing() as connection:
                if _revision(connection):
                    self._is_mine(connection)
                self._set_up(connection)
        self._claimed = True

    def catch_up(self) -> None:
        """Load what the record has and SQL lacks. With nothing to load, it only reads."""
        self.claim()
        record, last = self.record, self.record.last_run()
        rules = last.rules if last else Rules.of()
        with self.connect() as connection:
            erasures = followed(connection, "erasures")
            ruled = followed(connection, "rules")
        if erasures != str(record.erasures.last()):
            self._empty()
        if ruled != repr(rules):
            with self.writing() as connection:
                load.roll_up_everyone(connection, rules)
                follow(connection, "rules", repr(rules))
        self._load_results(rules)
        self._load_verdicts(rules)
        with self.connect() as connection:
            waiting = self._open_runs(connection)
        if waiting:
            with self.writing() as connection:
                self._load_runs(connection)

    def rebuild(self) -> None:
        """Empty the tables and load them again. Users' own views and grants stay."""
        self._empty()
        self.catch_up()

    def _empty(self) -> None:
        with self.writing() as connection:
            upgrade(connection)
            if self.is_sqlite:
                connection.exec_driver_sql("PRAGMA secure_delete=ON")
            for table in tables.metadata.sorted_tables:
                connection.execute(sa.delete(table))
            self._set_up(connection)

    def _set_up(self, connection: sa.Connection) -> None:
        """The record's runs in the `runs` table are its claim."""
        if _revision(connection) != HEAD:
            upgrade(connection)
        if followed(connection, "erasures") is None:
            follow(connection, "erasures", str(self.record.erasures.last()))
        self._load_runs(connection)

    def _is_mine(self, connection: sa.Connection) -> bool:
        """False while nobody has claimed it."""
        runs = set(connection.scalars(sa.select(tables.runs.c.run_id)))
        loaded = {p.number: p.run_id for p in connection.execute(sa.select(tables.parts))}
        results = self.record.results
        if newest := max((number for number, run in loaded.items() if run), default=None):
            mine = set(loaded) <= set(results.numbers())
            first_run = _run_of(results.read(newest, ["run_id"])) if mine else None
            # An erasure may have taken the part's first row.
            erased = mine and self.record.erasures.last() and runs & set(self.record.run_ids())
            mine = first_run == loaded[newest] or bool(erased)
        else:
            mine = not runs or not runs.isdisjoint(self.record.run_ids())
        if not mine:
            raise UserError(
                f"{self} holds results that {self.record.out} does not. Give each OUT its own "
                "database, or replace this one's rows with `sslvnet results rebuild`."
            )
        return bool(runs)

    def _load_results(self, rules: Rules) -> None:
        with self.connect() as connection:
            loaded = _last_part(connection)
        numbers = [number for number in self.record.results.numbers() if number > loaded]
        for number, rows in zip(numbers, self.record.results.stream(numbers), strict=True):
            with self.writing() as connection:
                last = _last_part(connection)
                if last < loaded:
                    raise Unreachable(f"{self}: another command is rebuilding it")
                if number > last:
                    if len(rows):
                        load.load_rows(connection, rows, rules)
                    part = {"number": number, "run_id": _run_of(rows)}
                    connection.execute(sa.insert(tables.parts), part)
            loaded = number

    def _load_verdicts(self, rules: Rules) -> None:
        with self.connect() as connection:
            loaded = int(followed(connection, "verdicts") or 0)
        for number in (n for n in self.record.verdicts.numbers() if n > loaded):
            with self.writing() as connection:
                if number > int(followed(connection, "verdicts") or 0):
                    load.load_verdicts(connection, self.record.verdicts.read(number), rules)
                    follow(connection, "verdicts", str(number))

    def _open_runs(self, connection: sa.Connection) -> list[str]:
        runs = tables.runs
        ended = connection.scalars(sa.select(runs.c.run_id).where(runs.c.outcome != "running"))
        return sorted(set(self.record.run_ids()).difference(ended))

    def _load_runs(self, connection: sa.Connection) -> None:
        runs = tables.runs
        for run in map(self.record.read_run, self._open_runs(connection)):
            connection.execute(sa.delete(runs).where(runs.c.run_id == run.run_id))
            connection.execute(sa.insert(runs), vars(run) | {"problems": json.dumps(run.problems)})


def open_results(out: str, url: str | None) -> Database:
    """The database of an existing OUT, as up to date as this user's rights allow."""
    record = existing_record(out)
    record.require_no_erasure()
    database = Database(record, url)
    try:
        database.catch_up()
    except ReadOnly:
        if str(database) == default_file(record):
            database = Database(record, cached_file(record))
            database.catch_up()
        elif database._claimed:
            logging.getLogger(__name__).warning("SQL is behind, and this user may not update it.")
        else:
            raise
    return database


def followed(connection: sa.Connection, name: str) -> str | None:
    table = tables.followed
    return connection.scalar(sa.select(table.c.value).where(table.c.name == name))


def follow(connection: sa.Connection, name: str, value: str) -> None:
    connection.execute(sa.delete(tables.followed).where(tables.followed.c.name == name))
    connection.execute(sa.insert(tables.followed), {"name": name, "value": value})


def default_file(record: Record) -> str:
    if storage.is_local(record.out):
        return storage.join(record.out, "results.db")
    return cached_file(record)


def cached_file(record: Record) -> str:
    # The first run's name tells a bucket from an earlier one of the same name.
    name = hashlib.sha256(repr((record.out, record.run_ids()[:1])).encode()).hexdigest()[:16]
    return str(storage.cache_folder("results") / f"{name}.db")


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.text(f"SELECT * FROM {VERSION_TABLE}"))


def _last_part(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(tables.parts.c.number))) or 0


def _run_of(rows: pa.Table) -> str | None:
    return str(rows["run_id"][0]) if len(rows) else None

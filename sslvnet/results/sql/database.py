"""The SQL copy of a record. It follows Parquet, and can always be rebuilt from it."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.results.record import Record, existing_record
from sslvnet.results.sql import bulk, tables
from sslvnet.results.sql.load import load_rows
from sslvnet.results.sql.migrations import HEAD, VERSION_TABLE, upgrade


class Unreachable(UserError):
    """The database cannot be used for now. Parquet is unaffected."""


class Database:
    def __init__(self, record: Record, url: str | None = None) -> None:
        """`url` falls back on $SSLVNET_DB, then on an SQLite file."""
        self.record = record
        self.url = parse_url(url or os.environ.get("SSLVNET_DB") or _default_file(record))
        sqlite = self.url.get_backend_name() == "sqlite"
        options = {"timeout": 10} if sqlite else {"connect_timeout": 5, "tcp_user_timeout": 20_000}
        self.engine = sa.create_engine(
            self.url, connect_args=options, hide_parameters=True, pool_pre_ping=not sqlite
        )
        sa.event.listen(self.engine, "connect", _set_up_sqlite if sqlite else _set_up_postgresql)
        self._checked = False

    def __str__(self) -> str:
        """Where it is, without credentials."""
        url = self.url
        if url.get_backend_name() == "sqlite":
            return str(url.database)
        return str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A transaction. Database errors come out as `Unreachable`, with no password in them."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            message = " ".join(str(getattr(error, "orig", error)).split())
            for secret in filter(None, (self.url.password, self.url.query.get("password"))):
                message = message.replace(str(secret), "***")
            raise Unreachable(f"{self}: {message[:400]}") from None

    def catch_up(self) -> None:
        """Load the parts and runs that the record has and SQL lacks."""
        self._prepare()
        with self.connect() as connection:
            loaded = _last_part(connection)
        numbers = [number for number in self.record.results.numbers() if number > loaded]
        for number, rows in zip(numbers, self.record.results.stream(numbers), strict=True):
            self._load(number, rows)
        self._load_runs()

    def rebuild(self) -> None:
        """Empty the tables and load them again. Users' own views and grants stay."""
        self._migrate()
        with self.connect() as connection:
            bulk.begin_writing(connection)
            for table in tables.metadata.sorted_tables:
                connection.execute(sa.delete(table))
        self.catch_up()

    def _prepare(self) -> None:
        if self._checked:
            return
        self._migrate()
        with self.connect() as connection:
            loaded = {
                part.number: part.run_id for part in connection.execute(sa.select(tables.parts))
            }
        newest = max(loaded, key=lambda number: (loaded[number] is not None, number), default=None)
        if not set(loaded) <= set(self.record.results.numbers()) or (
            newest and loaded[newest] != _run_of(self.record.results.read(newest, ["run_id"]))
        ):
            raise UserError(
                f"{self} holds results that {self.record.out} does not. Give each OUT its own "
                "database, or replace this one's rows with `sslvnet results rebuild`."
            )
        self._checked = True

    def _migrate(self) -> None:
        with self.connect() as connection:
            known = sa.inspect(connection).has_table(VERSION_TABLE)
            if not known or connection.scalar(sa.text(f"SELECT * FROM {VERSION_TABLE}")) != HEAD:
                bulk.begin_writing(connection)
                upgrade(connection)

    def _load(self, number: int, rows: pa.Table) -> None:
        with self.connect() as connection:
            bulk.begin_writing(connection)
            if number > _last_part(connection):
                if len(rows):
                    load_rows(connection, rows)
                connection.execute(
                    sa.insert(tables.parts).values(number=number, run_id=_run_of(rows))
                )

    def _load_runs(self) -> None:
        runs = tables.runs
        with self.connect() as connection:
            ended = set(
                connection.scalars(sa.select(runs.c.run_id).where(runs.c.outcome != "running"))
            )
        for run_id in sorted(set(self.record.run_ids()) - ended):
            with self.connect() as connection:
                bulk.begin_writing(connection)
                run = self.record.read_run(run_id)
                run |= {
                    k: datetime.fromisoformat(v) for k, v in run.items() if v and k.endswith("_at")
                }
                connection.execute(sa.delete(runs).where(runs.c.run_id == run_id))
                connection.execute(sa.insert(runs), run | {"problems": json.dumps(run["problems"])})


def open_results(out: str, url: str | None) -> Database:
    """The database of an existing OUT, as up to date as this user's rights allow."""
    database = Database(existing_record(out), url)
    try:
        database.catch_up()
    except Unreachable as error:
        if not re.search("permission denied|read-?only", str(error)):
            raise
        logging.getLogger(__name__).warning("SQL is behind, and this user may not update it.")
    return database


def parse_url(text: str) -> sa.URL:
    if "://" not in text:
        return sa.URL.create("sqlite", database=storage.resolve(text))
    try:
        url = sa.make_url(re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql+psycopg://", text))
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if (
        url is None
        or url.get_backend_name() not in ("sqlite", "postgresql")
        or "@" in (url.host or "")
        or not url.database
    ):
        raise UserError(
            "The database must be postgresql://USER@HOST/NAME or an SQLite file. "
            "Percent-encode any @ or / in a password, or set PGPASSWORD."
        )
    return url


def _default_file(record: Record) -> str:
    if storage.is_local(record.out):
        return storage.join(record.out, "results.db")
    # The first run's name tells a bucket from an earlier one of the same name.
    name = hashlib.sha256(repr((record.out, record.run_ids()[:1])).encode()).hexdigest()[:16]
    return str(storage.cache_folder("results") / f"{name}.db")


def _last_part(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(tables.parts.c.number))) or 0


def _run_of(rows: pa.Table) -> str | None:
    return str(rows["run_id"][0]) if len(rows) else None


def _set_up_sqlite(driver: Any, _: Any) -> None:
    # Transactions start only at `begin_writing`. WAL lets people read while a run writes.
    driver.isolation_level = None
    driver.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA cache_size=-262144;"
        "PRAGMA wal_autocheckpoint=65536"
    )


def _set_up_postgresql(driver: Any, _: Any) -> None:
    driver.execute("SET TIME ZONE 'UTC'; SET lock_timeout = '10s'")
    driver.commit()

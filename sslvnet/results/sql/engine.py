"""A connection to SQLite or PostgreSQL, whose errors name no password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from sslvnet.errors import Outage, UserError
from sslvnet.io import storage


class Unusable(UserError):
    """The database cannot be used for now. Parquet is unaffected."""


class Unreachable(Unusable, Outage):
    """It is down, frozen or full."""


class ReadOnly(Unusable):
    """This user may not change it."""


class Server:
    def __init__(self, url: str) -> None:
        self.url = parse_url(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        options: dict[str, Any] = {"timeout": 30}
        if not self.is_sqlite:
            options = {"connect_timeout": 5, "tcp_user_timeout": 20_000, "client_encoding": "utf8"}
        self.engine = sa.create_engine(
            self.url, connect_args=options, hide_parameters=True, pool_pre_ping=not self.is_sqlite
        )
        set_up = _set_up_sqlite if self.is_sqlite else self._set_up_postgresql
        sa.event.listen(self.engine, "connect", set_up)

    def __str__(self) -> str:
        """Where it is, without credentials."""
        url = self.url
        if self.is_sqlite:
            return str(url.database)
        return str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A transaction. Database errors come out as `Unusable`, with no password in them."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            message = " ".join(str(getattr(error, "orig", error)).split())
            for secret in filter(None, (self.url.password, self.url.query.get("password"))):
                message = message.replace(str(secret), "***")
            refused = re.search(
                "permission denied|must be owner|read-?only|unable to open", message
            )
            raise (ReadOnly if refused else Unreachable)(f"{self}: {message[:400]}") from None

    def check_alive(self) -> None:
        """Raises `Unreachable` unless a new connection opens. A frozen server's old ones just wait."""
        if not self.is_sqlite:
            fresh = Server(self.url.render_as_string(hide_password=False))
            with fresh.connect():
                fresh.engine.dispose()

    def _set_up_postgresql(self, driver: Any, _: Any) -> None:
        if (encoding := driver.info.parameter_status("server_encoding")) != "UTF8":
            driver.close()
            raise UserError(
                f"{self} has the encoding {encoding}, which cannot hold every name. Use a new one: "
                "CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0. It fills itself."
            )
        driver.execute("SET TIME ZONE 'UTC'; SET lock_timeout = '10s'")
        # Only a plan made for a given list hashes it. No query here repays compiling.
        driver.execute("SET plan_cache_mode = force_custom_plan; SET jit = off")
        driver.commit()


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


def _set_up_sqlite(driver: Any, _: Any) -> None:
    # Transactions start only at `begin_writing`.
    driver.isolation_level = None
    # A write-ahead log is unsafe on a network mount, and unreadable on a read-only one.
    driver.executescript("PRAGMA journal_mode=DELETE; PRAGMA cache_size=-262144")

"""Alembic migrations. They run by themselves when a database is first opened by a new release."""

from pathlib import Path

import sqlalchemy as sa

from sslvnet.errors import UserError

HEAD = "0002"
VERSION_TABLE = "sslvnet_version"


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, HEAD)
    except CommandError as error:
        raise UserError(f"The database comes from a newer sslvnet. Upgrade. ({error})") from error

"""Generate `schemas/` from the code."""

import json
from dataclasses import fields
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.schema import CreateIndex, CreateTable

from sslvnet.results.parts import FORMAT_VERSION
from sslvnet.results.sql import tables
from sslvnet.screening.row import SCHEMA, Row
from sslvnet.workflows.jobs import JOBS
from sslvnet.workflows.specs import json_schema

FOLDER = Path(__file__).parents[1] / "schemas"


def ddl(dialect: sa.Dialect) -> str:
    statements = []
    for table in tables.metadata.sorted_tables:
        indexes = sorted(table.indexes, key=lambda index: str(index.name))
        statements += [
            str(s.compile(dialect=dialect))
            for s in (CreateTable(table), *map(CreateIndex, indexes))
        ]
    for name, query in tables.VIEWS.items():
        statements.append(
            f"CREATE VIEW {name} AS {query.compile(dialect=dialect, compile_kwargs={'literal_binds': True})}"
        )
    return "\n".join(text.strip().replace(" \n", "\n") + ";\n" for text in statements)


def generated() -> dict[str, str]:
    columns = [
        {"name": c.name, "type": str(c.type), "description": f.metadata["description"]}
        for c, f in zip(SCHEMA, fields(Row), strict=True)
    ]
    documents = {f"{name}.schema.json": json_schema(name) for name in JOBS}
    documents["results.parquet.json"] = {"format_version": FORMAT_VERSION, "columns": columns}
    files = {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}
    return files | {
        f"{name}.sql": ddl(sa.make_url(f"{name}://").get_dialect()())
        for name in ("sqlite", "postgresql")
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (FOLDER / name).write_text(text)

"""The specs, schemas and docs agree with the code."""

import json
import re
import shlex

import duckdb
import jsonschema
import yaml

from scripts.schemas import FOLDER, generated
from sslvnet.cli.commands.jobs import job_of
from sslvnet.cli.parser import build_parser
from sslvnet.results.reasons import REASONS
from sslvnet.results.sql.database import open_results
from sslvnet.results.sql.queries import read_sql
from sslvnet.workflows.jobs import JOBS
from sslvnet.workflows.specs import make_job, read_spec
from tests.helpers import ROOT
from tests.rows import commit, row

DOCS = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
FILES = DOCS + [
    p for name in ("jobs", "cluster", "deploy") for p in (ROOT / name).rglob("*") if p.is_file()
]
COMMAND = re.compile(
    r"^(?:\s*- |\s*entrypoint: |ExecStart=/usr/bin/env |ray job submit .*-- )?sslvnet ([a-z].*)$",
    re.M,
)


def blocks(language):
    return [
        block
        for doc in DOCS
        for block in re.findall(rf"```{language}\n(.*?)```", doc.read_text(), re.S)
    ]


def test_schemas_are_up_to_date():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == generated(), (
        "run `make schemas`"
    )


def test_every_command_parses():
    texts = [*blocks("sh"), *(path.read_text() for path in FILES if path not in DOCS)]
    commands = [
        shlex.split(line, comments=True)
        for text in texts
        for line in COMMAND.findall(text.replace("\\\n", ""))
    ]
    assert {command[0] for command in commands} >= {
        *JOBS,
        "run",
        "submit",
        "results",
        "report",
        "cluster",
    }
    for command in commands:
        arguments = build_parser().parse_args(command)
        if arguments.command in JOBS:
            job_of(arguments)


def test_every_spec_is_valid(tmp_path):
    specs = [path.read_text() for path in (ROOT / "jobs").iterdir()] + [
        b for b in blocks("yaml") if "job:" in b
    ]
    assert len(specs) > 5
    for text in specs:
        (tmp_path / "spec").write_text(text)
        make_job(read_spec(tmp_path / "spec"), text)
        spec = yaml.safe_load(text)
        jsonschema.validate(spec, json.loads((FOLDER / f"{spec['job']}.schema.json").read_text()))


def test_the_docs_queries_return_rows(tmp_path, db, monkeypatch):
    rows = [
        row("1", "refer", "0042", "left", site="North", uncertainty=0.5),
        row("2", "ungradable", "7"),
        row("3", "failed"),
    ]
    commit(tmp_path / "out", db, rows)
    monkeypatch.chdir(tmp_path)
    assert len(blocks("sql")) > 5
    for query in blocks("sql"):
        if "read_parquet" in query:
            assert duckdb.sql(query).fetchall(), query
        else:
            with read_sql(open_results("out", db), query) as (_, pages):
                assert next(pages, None), query


def test_every_reason_is_explained_and_every_link_leads_somewhere():
    source = "".join(path.read_text() for path in (ROOT / "sslvnet").rglob("*.py"))
    raised = set(
        re.findall(
            r"(?:failed|skipped)\(\"(\w+)\"|(?:return |\()\"(?:review|deferred)\", \"(\w+)\"",
            source,
        )
    )
    assert {"".join(names) for names in raised} <= set(REASONS)
    assert [
        code for code in REASONS if f"`{code}`" not in (ROOT / "docs/files.md").read_text()
    ] == []
    broken = []
    for doc in DOCS:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", doc.read_text()):
            target = doc.parent / path if path else doc
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((doc.name, path, anchor))
    assert broken == []


def anchors(doc):
    titles = re.findall(r"^#+ (.*)", doc.read_text(), re.M)
    return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]

"""Validate a job's settings, whether they come from a YAML spec or from flags."""

import re
from dataclasses import asdict, fields
from difflib import get_close_matches
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from sslvnet.errors import UserError
from sslvnet.io import storage
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.training.jobs import Collection, TrainingJob
from sslvnet.training.recipe import RECIPES
from sslvnet.workflows.jobs import JOBS, Job

_PRESETS: dict[str, Any] = {"recipe": RECIPES, "architecture": ARCHITECTURES}


class _TextLoader(yaml.BaseLoader):
    """Leaves scalars as text for pydantic. YAML alone reads 06:30, 007 and `no` as numbers and flags."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise yaml.MarkedYAMLError(
                problem=f"the key '{twice}' is given twice", problem_mark=node.start_mark
            )
        return super().construct_mapping(node, deep)


def read_spec(location: str) -> dict[str, Any]:
    """A spec's keys and values, not yet validated."""
    try:
        values = yaml.load(storage.read(storage.resolve(location)), _TextLoader)
    except OSError as error:
        raise UserError(f"Cannot read {location}: {error}") from error
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{location}, line {line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{location} is not UTF-8 text.") from None
    if not isinstance(values, dict):
        raise UserError(f"{location} must hold keys and values, starting with `job: screen`.")
    if re.search(r"://[^/@\s]*:[^@\s]*@|[?&]password=", " ".join(map(str, values.values()))):
        raise UserError(
            f"{location} holds a password. Put it in $PGPASSWORD, or the whole URL in $SSLVNET_DB."
        )
    return values


def make_job(values: dict[str, Any], source: str) -> Job:
    """`source` names the file or the command line in errors."""
    values = dict(values)
    if "job" not in values:
        near = get_close_matches("job", [key.lower() for key in values], 1)
        found = next((f" (found '{key}')" for key in values if key.lower() in near), "")
        raise UserError(
            f"{source}: the key 'job' is missing{found}. It is one of {', '.join(JOBS)}."
        )
    name = str(values.pop("job"))
    if name not in JOBS:
        raise UserError(
            f"{source}: there is no job '{name}'. Did you mean '{_nearest(name, list(JOBS))}'?"
        )
    kind = JOBS[name]
    _check_keys(values, kind, source)
    preset = str(values.get("preset", TrainingJob.preset))
    for key, presets in _PRESETS.items():
        if isinstance(values.get(key), dict) and preset in presets:
            _check_keys(values[key], presets[preset], source, f"{key}.")
            values[key] = asdict(presets[preset]) | values[key]
    if isinstance(values.get("collections"), list):
        values["collections"] = [_collection(given, source) for given in values["collections"]]
    try:
        job: Job = TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        problems = map(_problem, error.errors())
        raise UserError(f"{source}: {'; '.join(problems)}.") from None
    return job


def _collection(given: Any, source: str) -> Any:
    """Its keys, or DATASET, or DATASET=WEIGHT."""
    if isinstance(given, str):
        weighted = re.fullmatch(r"(?P<dataset>.+)=(?P<weight>[-+.,\d]+)", given)
        return weighted.groupdict() if weighted else {"dataset": given}
    if isinstance(given, dict):
        _check_keys(given, Collection, source, "collections.")
    return given


def _problem(error: Any) -> str:
    message = error["msg"].lower().removeprefix("value error, ").replace("valid tuple", "list")
    return f"'{'.'.join(map(str, error['loc']))}': {message}" if error["loc"] else message


def json_schema(name: str) -> dict[str, Any]:
    """For editors. Defaults under `recipe` and `architecture` depend on the preset, so are left out."""
    schema = TypeAdapter(JOBS[name]).json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        part["additionalProperties"] = False
        for setting in part["properties"].values():
            setting.pop("positional", None)
            setting.pop("flag", None)
            if part["title"].lower() in _PRESETS:
                part.pop("required", None)
                setting.pop("default", None)
    schema["properties"] = {"job": {"const": name}} | schema["properties"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "required": ["job", *schema["required"]],
    }


def _check_keys(values: dict[str, Any], kind: Any, source: str, prefix: str = "") -> None:
    known = [field.name for field in fields(kind)]
    for key in values:
        if key not in known:
            raise UserError(
                f"{source}: unknown key '{prefix}{key}'. Did you mean '{prefix}{_nearest(key, known)}'?"
            )


def _nearest(word: str, choices: list[str]) -> str:
    return get_close_matches(word.lower(), choices, 1, 0)[0]

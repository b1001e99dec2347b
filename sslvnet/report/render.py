"""Render the package's HTML templates. Every value is escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from sslvnet.model.outputs import title


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"title": title, "data_url": data_url}
    environment.filters["label"] = title
    return environment.get_template(template).render(**values)


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

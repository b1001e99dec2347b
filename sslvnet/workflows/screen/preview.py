"""`--dry-run`: the counts, and whose a few of the files would be."""

from contextlib import suppress
from typing import Any

from sslvnet.io import storage
from sslvnet.results.run import Run
from sslvnet.screening.identity import FIELDS, identity_of, tag_columns
from sslvnet.screening.plan import Plan
from sslvnet.screening.row import Row
from sslvnet.workflows.screen.settings import Settings

_SAMPLES = 10
_HEADER_BYTES = 256 * 1024


def preview(settings: Settings, run: Run, plan: Plan) -> dict[str, Any]:
    from sslvnet.imaging.tags import read_tags

    if plan.listing_error:
        raise plan.listing_error
    samples = []
    for uri in plan.backlog.spread(_SAMPLES):
        tags = {}
        with suppress(OSError):
            tags = read_tags(storage.read(uri, _HEADER_BYTES))
        identity = settings.identities.of(uri, identity_of(Row(**tag_columns(tags))))
        samples.append({"uri": uri, **dict.fromkeys(FIELDS), **identity})
    return run.as_dict() | settings.remembered | {"outcome": "dry_run", "samples": samples}

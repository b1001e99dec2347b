"""From the ID and site that a person types to the patient."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from sslvnet.errors import UserError
from sslvnet.screening.identity import folded

Item = TypeVar("Item", bound=Any)
"""Anything with a result's `patient`, `site` and `issuer`."""


def at_site(items: Sequence[Item], site: str) -> list[Item]:
    """Those of the patients whose ID `site` issued or, failing that, who were seen there."""
    wanted = folded(site)
    patients = {item.patient for item in items if folded(item.issuer or item.site) == wanted}
    patients = patients or {item.patient for item in items if folded(item.site) == wanted}
    return [item for item in items if item.patient in patients]


def place_of(item: Any) -> str:
    """What picks the patient out in `at_site`, in quotes."""
    return f"'{item.issuer or item.site or ''}'"


def only_patient(items: Iterable[Any], patient_id: str) -> str:
    """The key of the one patient that the items share."""
    places = {item.patient: place_of(item) for item in items}
    if len(places) > 1:
        raise UserError(
            f"The ID {patient_id} is found at {' and '.join(sorted(places.values()))}. "
            "Choose one with --site."
        )
    return next(iter(places))

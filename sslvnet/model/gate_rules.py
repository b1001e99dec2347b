"""The numbers in `inference/gate.py`. They stand here so that `model_id` can hash them."""

from sslvnet.imaging import rules as quality

DOUBTFUL = 0.85
"""From this share of the novelty limit, a picture is never cleared."""
BLACK, BURNT = 12, 0.9
"""The brightness of a black frame, and the glare of a burnt-out one."""
EXPLAINED_BY_CATARACT = ("blurred", "washed_out")
_REVISION = 1
"""Raise it when the gate's logic changes."""


def gate_rules() -> list[object]:
    return [_REVISION, DOUBTFUL, BLACK, BURNT, EXPLAINED_BY_CATARACT, quality.RULES]

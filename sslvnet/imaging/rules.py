"""The numbers by which a photograph's quality is judged. `model_id` hashes `RULES`."""

UNREADABLE, CLEAR = 0.25, 0.5
"""A quality score under the first is ungradable. Under the second, an eye is never cleared."""

# For each fault: its measure, and that measure's value at scores of 0, UNREADABLE, CLEAR and 1.
FAULTS = (
    ("too_dark", "brightness", (0, 38, 58, 110)),
    ("washed_out", "glare", (1, 0.35, 0.1, 0)),
    ("washed_out", "clipped", (3, 2, 0.25, 0)),
    ("washed_out", "colour", (0, 0.14, 0.25, 0.45)),
    ("covered", "roundness", (0.3, 0.72, 0.88, 0.98)),
    ("covered", "coverage", (0.3, 0.72, 0.85, 1)),
    ("blurred", "detail", (0, 0.19, 0.36, 1)),
    ("blurred", "sharpness", (0.5, 0.8, 1.04, 1.3)),
)
GREY = 0.05

MISLEADING = ("wide_field", "montage", "two_eyes", "swapped_colours", "small_field")
"""Faults of a picture that may look good, but is not what the model learned to read."""
LEAST_FIELD = 250
"""The field of a picture 256 pixels wide. `benchmarks.least_field` measures how accuracy falls."""
BLUE = 0.1
WIDE_DEGREES = 60

RULES = {
    "revision": 2,
    "scores": (UNREADABLE, CLEAR),
    "faults": FAULTS,
    "grey": GREY,
    "misleading": (LEAST_FIELD, BLUE, WIDE_DEGREES),
}
"""Raise `revision` when a measure is computed in another way."""

"""What can become of a file."""

STATUSES = ("screened", "skipped", "failed", "deferred")
CLOSINGS = ("moved", "gone", "retracted")
"""A row with one of these statuses ends the file's result, and holds none itself."""
DECISIONS = ("refer", "review", "ungradable", "no_finding")

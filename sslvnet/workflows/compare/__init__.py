"""Run two models over one dataset or archive, and write what would change."""

from sslvnet.workflows.compare.run import Comparison, compare

__all__ = ["Comparison", "compare"]

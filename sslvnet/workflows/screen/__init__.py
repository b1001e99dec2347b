"""`sslvnet screen`. `night.py` reads from top to bottom."""

from sslvnet.workflows.screen.night import screen

__all__ = ["screen"]

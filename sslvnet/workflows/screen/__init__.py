"""`sslvnet screen`. `night.py` reads from top to bottom."""

"""The static morning report."""

"""The SQL copy of the record."""

"""The Parquet record and the SQL tables that follow it."""

"""Folders, buckets and users' tables."""

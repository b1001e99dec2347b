"""Labelled datasets, splits and the decoded-pixel cache."""

"""Metrics, calibration and the evaluation page."""

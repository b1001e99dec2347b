"""Measurements. Run each as `python -m benchmarks.NAME --help`, on an idle machine."""

"""This machine: threads, hardware and memory. Also how a job declares a setting."""

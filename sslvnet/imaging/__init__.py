"""Bytes to retina pixels. Training and screening share all of it."""

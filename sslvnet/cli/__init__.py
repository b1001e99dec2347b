"""Parse, call, print. Heavy imports stay inside commands."""

"""One training loop, and what it optimises."""

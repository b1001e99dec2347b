"""What the loop optimises."""

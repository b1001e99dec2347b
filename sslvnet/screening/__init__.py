"""The steps of a screening run, free of any executor."""

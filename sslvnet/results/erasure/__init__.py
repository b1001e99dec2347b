"""Remove every trace of one patient: find them, note them in a journal, then remove them."""

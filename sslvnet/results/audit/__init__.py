"""Look back: the worklist as it stood, and all that happened to one patient."""

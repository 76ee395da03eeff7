"""Step 4: the search for further modes, and the independent check that none is missing."""

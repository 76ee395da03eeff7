"""Step 1: the log-density of a PyMC model, as a function of whole batches of points."""

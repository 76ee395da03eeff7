"""Reads a user's PyMC model: its parameter, its priors and the scale of each nuisance."""

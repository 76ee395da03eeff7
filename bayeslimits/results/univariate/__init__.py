"""One-dimensional distributions: their quantiles, their numerical errors and whether they are proper."""

"""The PyMC model of each description, and a user's own model as a description."""

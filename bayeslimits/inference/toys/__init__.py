"""Pseudo-experiments: drawing them, and fitting thousands at once."""

"""Expected limits and their bands."""

"""How often an interval holds the true value."""

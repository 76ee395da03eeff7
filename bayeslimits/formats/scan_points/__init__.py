"""The signal points of a scan."""

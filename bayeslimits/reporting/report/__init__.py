"""The statistics section of a collaboration note."""

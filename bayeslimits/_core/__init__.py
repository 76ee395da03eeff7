"""Defaults, input checks and file writing, which every other package may use."""

"""Limits at many signal points."""

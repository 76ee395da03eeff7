"""Descriptions of experiments. Each is plain, frozen data that can build its PyMC model."""

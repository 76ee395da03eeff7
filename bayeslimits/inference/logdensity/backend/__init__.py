"""Runs a PyTensor graph on batches of points with NumPy, without a compiler."""

"""Runs a PyTensor graph on batches of points with NumPy, without a compiler.

`program` walks the graph, and asks `operations` for the NumPy form of each node, as `steps`.

Forms are chosen by an operation's exact class, with `match type(op)`. A subclass may compute something else, so it
inherits no form: `fallback` runs it by its own code.
"""

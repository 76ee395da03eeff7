"""From a model to its likelihood curve. Start at `fit.py`."""

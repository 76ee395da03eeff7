"""The likelihood of two parameters, and its posteriors."""

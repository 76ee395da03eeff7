"""Classical confidence intervals, to set beside the credible ones."""

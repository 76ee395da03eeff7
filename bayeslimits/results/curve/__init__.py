"""The log-likelihood as a function of the parameter: locating it, and holding it to a tolerance."""

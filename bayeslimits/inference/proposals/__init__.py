"""Distributions that resemble the nuisances' posterior, for importance sampling and for draws."""

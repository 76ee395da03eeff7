"""Tail probabilities of the Poisson distribution, accurate for any count and however far out."""

from bayeslimits.classical.poisson_tails import chance_outside, log_poisson_cdf, log_poisson_sf

__all__ = ["chance_outside", "log_poisson_cdf", "log_poisson_sf"]

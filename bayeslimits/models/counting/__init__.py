"""Counting experiments: channels, samples, and the effects that nuisances have on them."""

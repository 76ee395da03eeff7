"""Maximises the likelihood over the nuisances, at many values of the parameter and for many data sets at once."""

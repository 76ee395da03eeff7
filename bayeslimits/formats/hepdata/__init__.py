"""Simplified likelihoods in the tables that HEPData serves."""

"""From a model with two parameters of interest to its likelihood surface."""

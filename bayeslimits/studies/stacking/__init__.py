"""The data beside the samples that explain them, before and after the fit."""

"""What each nuisance and each channel does to the limit."""

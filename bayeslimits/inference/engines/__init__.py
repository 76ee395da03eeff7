"""Step 5: the engines, which integrate the nuisances out to a stated error."""

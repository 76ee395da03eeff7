"""Step 2: finding a mode of the nuisances, and following it as the parameter changes."""

"""Step 3: Laplace's approximation to the likelihood, from which every engine starts."""

"""The `integrate` engine: quadrature for few nuisances, and importance sampling for many."""

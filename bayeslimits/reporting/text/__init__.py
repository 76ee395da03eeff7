"""Numbers, sentences and tables, before any medium is chosen for them."""

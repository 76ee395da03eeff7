"""What the readers share: files, JSON, YAML, CSV, and numbers as people type them."""

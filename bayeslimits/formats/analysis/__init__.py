"""The analysis file, in YAML."""

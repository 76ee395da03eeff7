"""Running work on several cores or on a cluster."""

"""The published figures that `bayeslimits validate` recomputes."""

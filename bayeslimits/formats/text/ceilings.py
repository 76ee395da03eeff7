"""How large an input may be. Each ceiling is far above real use, and is checked before the work that it guards."""

from bayeslimits.errors import InputError

MAX_FILE_BYTES = 500_000_000
MAX_NESTING = 32
MAX_VALUES = 2_000_000
"""The values in a YAML file with its aliases expanded, or those that one patch copies."""
MAX_BINS = 200_000
MAX_ROWS = 1_000_000
"""The lines of a table or a datacard."""
MAX_CORRELATED_BINS = 2_000
MAX_POINTS = 100_000
MAX_TITLE_LINES = 50


def at_most(number: int, ceiling: int, what: str) -> None:
    if number > ceiling:
        raise InputError(f"the number of {what} is past the limit of {ceiling:,}")

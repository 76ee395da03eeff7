"""Arrays that hold one data set in each column."""

from collections.abc import Sequence

import numpy as np

from bayeslimits._core.checks import Array


def side_by_side(parts: Sequence[Array]) -> Array:
    """Columns of different lengths in one array, with zeros below the short ones."""
    columns = np.zeros((max(map(len, parts)), sum(part.shape[1] for part in parts)))
    for part, end in zip(parts, np.cumsum([part.shape[1] for part in parts]), strict=True):
        columns[: len(part), end - part.shape[1] : end] = part
    return columns

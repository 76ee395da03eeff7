"""Constant matrices in a graph, which take one vector to another."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import sparse

_LARGEST_DENSE, _FULLEST_SPARSE = 40_000, 1 / 16
"""A matrix is sparse if it has more entries than this, and at most this share is filled: an empirical choice."""


def linear_map(vector: Any, rows: ArrayLike, columns: ArrayLike, weights: ArrayLike, size: int) -> Any:
    """result[row] = sum of weight * vector[column]."""
    shape = (size, vector.type.shape[0])
    matrix = sparse.coo_matrix((np.asarray(weights, dtype=float), (rows, columns)), shape)
    if size * shape[1] <= _LARGEST_DENSE or matrix.nnz > size * shape[1] * _FULLEST_SPARSE:
        return pt.dot(matrix.toarray(), vector)
    from pytensor import sparse as pt_sparse

    product = pt_sparse.structured_dot(pt_sparse.as_sparse_variable(matrix.tocsr()), vector.dimshuffle(0, "x"))
    return pt.specify_shape(product, (size, 1)).dimshuffle(0)

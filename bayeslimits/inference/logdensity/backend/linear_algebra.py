"""Matrix operations on arrays with two trailing batch axes. A matrix that cannot be factorised gives NaN."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pytensor.tensor import linalg
from pytensor.tensor.signal import conv
from scipy import sparse

from bayeslimits.inference.logdensity.backend.steps import Step, batch_of, outputs_of

_LAPACK = 50
"""The rough cost of one call to LAPACK for each point, in units of plain arithmetic."""
_SPARSE_OVERHEAD, _SPARSE_ENTRY = 6000, 12
"""What a sparse product costs to start, and for each entry, in entries of a dense one. Both are empirical."""


def matrix_form(op: Any, node: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """The steps of a factorisation, a solve or a convolution; None for any other operation."""
    match type(op):
        case linalg.Cholesky:
            return [Step(_cholesky if op.lower else _upper_cholesky, [0], len(values[0]))]
        case linalg.Solve | linalg.SolveTriangular | linalg.CholeskySolve if constant[0]:
            identity = np.eye(len(values[0]))[..., None, None]
            inverse = _solver(op)(values[0], identity)[..., 0, 0]
            return [Step(partial(_times, _packed(inverse)), [1])]
        case linalg.Solve | linalg.SolveTriangular | linalg.CholeskySolve:
            solve = _solver(op)
            on_vector = lambda matrix, vector: solve(matrix, vector[:, None])[:, 0]  # noqa: E731
            return [Step(on_vector if node.inputs[1].ndim == 1 else solve, [0, 1], len(values[0]))]
        case linalg.MatrixInverse:
            return [Step(lambda matrix: _solve(matrix, np.eye(len(matrix))[..., None, None]), [0], _LAPACK)]
        case linalg.Det:
            return [Step(lambda matrix: np.linalg.det(_stacked(matrix)), [0], _LAPACK)]
        case linalg.SLogDet:
            return outputs_of(lambda matrix: np.linalg.slogdet(_stacked(matrix)), [0], 2, _LAPACK)
        case conv.Convolve1d if constant[2]:
            return [Step(partial(_convolve, bool(values[2].item())), [0, 1], min(len(values[0]), len(values[1])))]
    return None


def product(values: list[Any], constant: list[bool]) -> Step:
    """The product of two matrices, of which a constant one may be sparse."""
    if constant[0]:
        matrix = _packed(values[0][..., 0, 0]) if isinstance(values[0], np.ndarray) else values[0].tocsr()
        return Step(partial(_times, matrix), [1])
    if constant[1]:
        transposed = _packed(values[1][..., 0, 0].T) if isinstance(values[1], np.ndarray) else values[1].T.tocsr()
        return Step(lambda value: _times(transposed, value.swapaxes(0, 1)).swapaxes(0, 1), [0])
    return Step(partial(np.einsum, "ij...,jk...->ik..."), [0, 1])


def _times(matrix: Any, value: Any) -> Any:
    flat = value.reshape(len(value), math.prod(value.shape[1:]))
    # BLAS is slow when the summed axis has length one.
    result = matrix * flat if matrix.shape[1] == 1 and isinstance(matrix, np.ndarray) else matrix @ flat
    return result.reshape(len(result), *value.shape[1:])


def _packed(matrix: Any) -> Any:
    """Dense or sparse, whichever multiplies faster."""
    is_sparse = matrix.size > _SPARSE_OVERHEAD + _SPARSE_ENTRY * np.count_nonzero(matrix)
    return sparse.csr_matrix(matrix) if is_sparse else np.ascontiguousarray(matrix)


def _cholesky(matrix: Any) -> Any:
    root = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        column = matrix[j:, j] - np.einsum("ik...,k...->i...", root[j:, :j], root[j, :j])
        root[j:, j] = column / np.sqrt(column[0])
    return root


def _upper_cholesky(matrix: Any) -> Any:
    return _cholesky(matrix.swapaxes(0, 1)).swapaxes(0, 1)


def _solver(op: Any) -> Callable[[Any, Any], Any]:
    """The function of A and B that solves A X = B, with what the operation assumes about A."""

    def with_root(root: Any, right: Any) -> Any:
        lower = root if op.lower else root.swapaxes(0, 1)
        return _substitute(False, False, lower.swapaxes(0, 1), _substitute(True, False, lower, right))

    def with_half(matrix: Any, right: Any) -> Any:
        """SciPy reads only one triangle of a matrix that is said to be symmetric."""
        is_read = np.tri(len(matrix), dtype=bool) if op.lower else np.tri(len(matrix), dtype=bool).T
        return _solve(np.where(is_read[..., None, None], matrix, matrix.swapaxes(0, 1)), right)

    match type(op):
        case linalg.SolveTriangular:
            return partial(_substitute, op.lower, op.unit_diagonal)
        case linalg.CholeskySolve:
            return with_root
    return with_half if op.assume_a in ("sym", "her", "pos") else _solve


def _substitute(is_lower: bool, has_unit_diagonal: bool, matrix: Any, right: Any) -> Any:
    if not is_lower:
        return _substitute(True, has_unit_diagonal, matrix[::-1, ::-1], right[::-1])[::-1]
    result = np.empty((*right.shape[:2], *batch_of(matrix, right)))
    for i in range(len(matrix)):
        rest = right[i] - np.einsum("j...,jk...->k...", matrix[i, :i], result[:i])
        result[i] = rest if has_unit_diagonal else rest / matrix[i, i]
    return result


def _stacked(matrix: Any) -> Any:
    return matrix.transpose(2, 3, 0, 1)


def _solve(matrix: Any, right: Any) -> Any:
    regular = np.isfinite(np.linalg.slogdet(_stacked(matrix))[1])[..., None, None]
    result = np.linalg.solve(np.where(regular, _stacked(matrix), np.eye(len(matrix))), _stacked(right))
    return _stacked(np.where(regular, result, np.nan))


def _convolve(is_full: bool, first: Any, second: Any) -> Any:
    short, long = sorted((first, second), key=len)
    result = np.zeros((len(short) + len(long) - 1, *batch_of(first, second)))
    for shift, weight in enumerate(short):
        result[shift : shift + len(long)] += weight * long
    return result if is_full else result[len(short) - 1 : len(long)]

"""Simplified likelihoods: counts whose backgrounds are known through their first two or three moments.

Each background is a + b t + c t², with t a vector of correlated unit Gaussians (Buckley et al., JHEP 04
(2019) 064). Its mean is a + c, its third central moment 6 b² c + 8 c³, and the covariance of two of them
b b' rho + 2 c c' rho². Without third moments c is zero, which leaves a multivariate normal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, non_negative
from bayeslimits._core.messages import require_known, shown
from bayeslimits.errors import InputError, located
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.text.ceilings import MAX_CORRELATED_BINS, at_most
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.json_tree import listed, numbers
from bayeslimits.models.constraints import Normal
from bayeslimits.models.counting.builders import check_signs
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import CorrelatedShift
from bayeslimits.models.structure import Bin, Nuisance

_REQUIRED = ("observed", "background", "covariance", "signal")
_KEYS = (*_REQUIRED, "third_moment", "description")

# These apply to the correlation matrix, so that bins of very different size count alike.
_ASYMMETRY = 1e-6
"""The largest difference between two mirrored entries that is taken for rounding."""
_ROUNDING = 1e-4
"""How far below zero the printed digits of a singular matrix can push an eigenvalue."""
_NULL = 1e-12
"""A smaller eigenvalue is zero but for floating-point error."""
_CLEAR_ENTRY = 1e-6
"""An entry of a unit eigenvector that is larger than this has the same sign on every machine."""


def is_simplified(file: InputFile) -> bool:
    return any(key.casefold() in _KEYS for key in file.json)


def read_simplified(file: InputFile, blind: bool) -> Counting:
    tree = file.json
    size = _check_keys(tree, blind)
    observed = listed(tree.get("observed", [None] * size), size, "observed")
    model = simplified_model(tree, [f"bin[{i}]" for i in range(size)])
    model = replace(model, title=tree.get("description", ""), source=file.source())
    return with_counts(model, lambda i: non_negative(observed[i], f"observed[{i}]"), blind)


def simplified_model(tree: Mapping[str, Any], names: Sequence[str]) -> Counting:
    """The model without its counts, from unchecked lists under the JSON form's keys, and the name of each bin."""
    size = len(names)
    mean, signal = _backgrounds(tree["background"], size), numbers(tree["signal"], size, "signal")
    for i in range(size):
        with located(f"signal[{i}]"):
            check_signs(signal[i], mean[i])
    rows = listed(tree["covariance"], size, "covariance")
    covariance = np.array([numbers(row, size, f"covariance[{i}]") for i, row in enumerate(rows)])
    third = np.array(numbers(tree.get("third_moment", [0] * size), size, "third_moment"))
    form = "follow the quadratic form of their three moments" if third.any() else "are jointly Gaussian"
    notes = [f"The backgrounds {form}, restricted to values that are not negative."]
    shift = _shift(covariance, third, notes)
    mean[list(shift.samples)] -= shift.quadratic
    return Counting(
        bins=tuple(Bin(name, None) for name in names),
        samples=(
            *(Sample(i, "background", float(events)) for i, events in enumerate(mean)),
            *(Sample(i, "signal", float(events), signal=True) for i, events in enumerate(signal)),
        ),
        nuisances=tuple(Nuisance(name, Normal(0.0, 1.0), built_in=True) for name in shift.sources),
        effects=(shift,) if shift.samples else (),
        notes=tuple(notes),
    )


def _check_keys(tree: dict[str, Any], blind: bool) -> int:
    """Return the number of bins."""
    for key in tree:
        require_known("key", key, _KEYS)
    for key in _REQUIRED[1 if blind else 0 :]:
        if key not in tree:
            raise InputError(f"the key {key!r} is missing; a simplified likelihood needs {', '.join(_REQUIRED)}")
    if not isinstance(tree.get("description", ""), str):
        raise InputError(f"description must be text, not {shown(tree['description'])}")
    if not isinstance(tree["background"], list) or not tree["background"]:
        raise InputError("background must be a list with a number for each bin")
    at_most(len(tree["background"]), MAX_CORRELATED_BINS, "correlated bins")
    return len(tree["background"])


def _backgrounds(values: Any, size: int) -> Array:
    """The mean backgrounds. Each is the total of its bin, and so cannot be negative."""
    return np.array([non_negative(x, f"background[{i}]") for i, x in enumerate(listed(values, size, "background"))])


@np.errstate(all="ignore")  # an overflow ends in one of the refusals
def _shift(covariance: Array, third: Array, notes: list[str]) -> CorrelatedShift:
    """The b and c of every background, and the correlation of t, as one effect."""
    variance = np.array([non_negative(value, f"covariance[{i}][{i}]") for i, value in enumerate(covariance.diagonal())])
    sd = np.sqrt(variance)
    _check_entries(covariance, np.outer(sd, sd))
    for i in np.flatnonzero(np.abs(third) > (2 * variance) ** 1.5):
        raise InputError(
            f"third_moment[{i}] = {third[i]:g} is too large for the quadratic form, which reaches "
            f"{(2 * variance[i]) ** 1.5:g} at a variance of {variance[i]:g}; check that it is the central moment"
        )
    bins = np.flatnonzero(variance)
    sd = sd[bins]
    correlation = covariance[np.ix_(bins, bins)] / sd / sd[:, None]
    correlation = (correlation + correlation.T) / 2
    mixing = _square_root(correlation, "the covariance is not positive semi-definite", notes)
    # In units of sd the skewness is 6c - 4c³, which the triple-angle formula inverts.
    c = np.sqrt(2) * np.sin(np.arcsin(np.clip(third[bins] / sd / sd / sd / np.sqrt(8), -1, 1)) / 3)
    b = np.sqrt(np.maximum(1 - 2 * c**2, 0))
    if c.any():
        mixing = _square_root(_solve_rho(correlation, b, c), "no quadratic form has these third moments", notes)
    return CorrelatedShift(
        sources=tuple(f"background[{k}]" for k in range(mixing.shape[1])),
        samples=tuple(bins.tolist()),
        mixing=tuple(map(tuple, mixing.tolist())),
        linear=tuple((b * sd).tolist()),
        quadratic=tuple((c * sd).tolist()),
    )


def _check_entries(covariance: Array, scale: Array) -> None:
    for i, j in np.argwhere(np.abs(covariance - covariance.T) > _ASYMMETRY * scale):
        raise InputError(
            f"the covariance is not symmetric: [{i}][{j}] is {covariance[i, j]:.9g}, but [{j}][{i}] is "
            f"{covariance[j, i]:.9g}; give the full matrix"
        )
    for i, j in np.argwhere(np.abs(covariance) > (1 + _ROUNDING) * scale):
        raise InputError(
            f"the covariance is not positive semi-definite: [{i}][{j}] = {covariance[i, j]:g} means a correlation "
            "beyond 1; check that the diagonal holds variances, not standard deviations"
        )


def _solve_rho(correlation: Array, b: Array, c: Array) -> Array:
    """The correlation of t that gives the backgrounds theirs, in a form that stays exact as c goes to zero."""
    linear = np.outer(b, b)
    root = np.sqrt(linear**2 + 8 * np.outer(c, c) * correlation)
    rho = np.where(correlation == 0, 0.0, 2 * correlation / (linear + root))
    for i, j in np.argwhere(~np.isfinite(rho)):
        raise InputError(
            f"no quadratic form has these third moments together with a correlation of {correlation[i, j]:.3g}; "
            "check them, or leave 'third_moment' out"
        )
    return rho


def _square_root(correlation: Array, fault: str, notes: list[str]) -> Array:
    """A matrix M with M Mᵀ = correlation, without null directions, and with the largest direction first."""
    values, vectors = np.linalg.eigh(correlation)
    smallest = values.min(initial=0.0)
    if smallest < -_ROUNDING:
        raise InputError(
            f"{fault}: the correlation matrix that it takes has the eigenvalue {smallest:.3g}; "
            "check the entries, and give them with all their digits"
        )
    if smallest < -_NULL:
        notes.append(f"A correlation eigenvalue of {smallest:.2g} is taken for a rounded zero.")
    kept = np.flatnonzero(values > _NULL)[::-1]
    vectors = vectors[:, kept]
    # Fix the signs, which LAPACK leaves open, so that a nuisance means the same on every machine.
    signs = [np.sign(vector[np.abs(vector) > _CLEAR_ENTRY][0]) for vector in vectors.T]
    return vectors * signs * np.sqrt(values[kept])

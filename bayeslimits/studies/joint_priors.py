"""How the region of two parameters and their limits depend on the prior."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import level, listed
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Flat, HalfNormal, InverseSqrt, Jeffreys, Normal, Prior
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.surface.regions import Region
from bayeslimits.results.surface.surface import Surface


@dataclass(frozen=True, eq=False)
class JointPriorRow:
    """One prior's region and each parameter's limit with its error; or else a `reason`.

    `shift` is the change of the area from the baseline, as a share of it. `limit_shifts` are those of the limits, as
    shares of the baseline's limit or, if that is larger, of half its central interval.
    """

    prior: str
    region: Region | None = None
    limits: tuple[tuple[float, float], ...] = ()
    shift: float | None = None
    limit_shifts: tuple[float, ...] = ()
    reason: str = ""


@dataclass(frozen=True, eq=False)
class JointPriorSensitivity:
    """The result of `prior_sensitivity` for a surface.

    Attributes
    ----------
    parameters : pair of Parameter
        The parameters of interest. Each limit is on the side that its `limit_side` names.
    level : float
        The credibility of the regions and the limits.
    rows : tuple of JointPriorRow
        Each prior's figures. The first row is the baseline.
    verdict : str
        How much the figures change, in words.
    """

    _repr_html_ = notebook.html_of

    parameters: tuple[Parameter, ...]
    level: float
    rows: tuple[JointPriorRow, ...]
    verdict: str


def joint_prior_sensitivity(surface: Surface, priors: Iterable[Any] | None, cl: float | str) -> JointPriorSensitivity:
    """Compare these priors, or the model's own. A standard panel is added unless two or more are given."""
    model, cl = surface.model, level(cl)
    chosen = [model.pair_prior(prior) for prior in (model.priors if priors is None else listed(priors))]
    rows = [_row(surface, prior, cl) for prior in chosen]
    usable = [(prior, row) for prior, row in zip(chosen, rows, strict=True) if row.region]
    if not usable:
        raise NoAnswerError(f"no prior gives a region; for the first, {rows[0].reason}")
    prior, baseline = usable[0]
    intervals = np.array([surface.posterior(prior).marginal(axis).central(cl) for axis in (0, 1)])
    if priors is None or len(chosen) == 1:
        names = {own.name for own in chosen}
        rows += [_row(surface, own, cl) for own in _panel(model.parameters, intervals) if own.name not in names]
    limits = np.array(baseline.limits)[:, 0]
    units = np.maximum(np.abs(limits), np.ptp(intervals, axis=1) / 2)

    def compared(row: JointPriorRow) -> JointPriorRow:
        if not (row.region and baseline.region):
            return row
        shifts = (np.array(row.limits)[:, 0] - limits) / units
        return replace(row, shift=row.region.area / baseline.region.area - 1, limit_shifts=tuple(shifts.tolist()))

    rows = [compared(row) for row in (baseline, *(row for row in rows if row is not baseline))]
    return JointPriorSensitivity(model.parameters, cl, tuple(rows), _verdict(rows))


def _row(surface: Surface, prior: PairPrior, cl: float) -> JointPriorRow:
    try:
        posterior = surface.posterior(prior)
        limits = tuple(posterior.marginal(axis).limit(cl) for axis in (0, 1))
        return JointPriorRow(prior.name, posterior.region(cl), limits)
    except (NoAnswerError, NotApplicableError) as error:
        return JointPriorRow(prior.name, reason=str(error))


def _panel(parameters: tuple[Parameter, ...], intervals: np.ndarray) -> list[PairPrior]:
    """Flat priors, Jeffreys's on each, ones that favour small rates, and Gaussians that just reach the intervals."""
    small: list[Prior] = []
    modest: list[Prior] = []
    for own, interval in zip(parameters, intervals, strict=True):
        origin = own.insensitive_value if np.isfinite(own.insensitive_value) else float(interval[0])
        scale = float(f"{np.abs(interval - origin).max():.1g}")
        small.append(InverseSqrt() if own.lower >= 0 else Flat())
        modest.append(HalfNormal(scale) if origin == own.lower == 0 else Normal(origin, scale))
    pairs = (Flat(), Flat()), (Jeffreys(), Jeffreys()), (small[0], small[1]), (modest[0], modest[1])
    return [PairPrior(pair) for pair in dict.fromkeys(pairs)]


def _verdict(rows: list[JointPriorRow]) -> str:
    if not (others := [row for row in rows[1:] if row.region]):
        return "No other prior gives a region to compare with."
    area, limit = max(abs(row.shift or 0.0) for row in others), np.abs([row.limit_shifts for row in others]).max()
    return (
        f"Among these priors the region's area changes by up to {area:.0%}. A limit changes by up to {limit:.0%} of "
        "its value or, where that is larger, of half the central interval."
    )

"""How much a limit depends on the prior, from one fit."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import level, listed
from bayeslimits.errors import BayesLimitsError, NoAnswerError, NotApplicableError
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import (
    Flat,
    HalfNormal,
    InverseSqrt,
    Jeffreys,
    LogFlat,
    LogNormal,
    Power,
    Prior,
    Reference,
    Triangular,
)
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.studies.variations import nuisance_variations

type Group = Literal["priors", "exponents", "cut-offs", "nuisances"]

EXPONENTS = (-0.9, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0)
_CUT_OFFS = ((1e-1, 1e1), (1e-2, 1e1), (1e-2, 1e3), (1e-4, 1e3), (1e-8, 1e3))
_SLIGHT, _MODERATE = 0.1, 0.3


@dataclass(frozen=True)
class PriorRow:
    """One prior's figures; None, with a `reason`, where it gives none.

    `shift` is the limit's change from the baseline, as a share of the baseline limit; for a closed likelihood,
    whose limit says little, as a share of the central interval's half-width.
    """

    group: Group
    prior: str
    words: str
    limit: float | None = None
    error: float | None = None
    central: tuple[float, float] | None = None
    shortest: tuple[float, float] | None = None
    shift: float | None = None
    power_scaling: float | None = None
    reason: str = ""
    shortest_pieces: tuple[tuple[float, float], ...] | None = None

    @property
    def width(self) -> float | None:
        """That of the central interval or, if there are several peaks, of the region that they fill."""
        pieces = (
            self.shortest_pieces if len(self.shortest_pieces or ()) > 1 else [self.central] if self.central else None
        )
        return sum(end - start for start, end in pieces) if pieces else None


@dataclass(frozen=True)
class PriorSensitivity:
    """The first of `rows` is the baseline. Limits are on the side that `parameter.limit_side` names."""

    _repr_html_ = notebook.html_of

    parameter: Parameter
    level: float
    rows: tuple[PriorRow, ...]
    verdict: str
    notes: tuple[str, ...]


def prior_sensitivity(
    likelihood: Likelihood,
    priors: Iterable[Any] | None = None,
    cl: float | str = 0.95,
    *,
    nuisances: bool = False,
    power_scaling: bool = False,
) -> PriorSensitivity:
    """The limit under `priors`, or under the model's own and a standard panel, and under two scans of priors.

    With `nuisances`, their priors are varied too, at the cost of a fit for each variation.
    """
    model, cl, notes = likelihood.model, level(cl), []
    chosen = list(model.default_priors() if priors is None else map(model.prior, listed(priors)))
    rows = [_row("priors", likelihood, prior, cl, power_scaling) for prior in chosen]
    if priors is None or len(chosen) == 1:
        panel = [prior for prior in _panel(likelihood) if prior.name not in {own.name for own in chosen}]
        rows += [_row("priors", likelihood, prior, cl, power_scaling) for prior in panel]
    if not (usable := [row for row in rows if row.limit is not None]):
        raise NoAnswerError(f"no prior gives a limit; for the first, {rows[0].reason}")
    baseline = usable[0]
    if baseline is not rows[0]:
        notes.append(f"The prior {rows[0].prior} gives no limit, so {baseline.prior} is the baseline.")
    else:
        notes += numerics_of(likelihood.posterior(chosen[0])).rtol_notes()
    rows = [baseline, *(row for row in rows if row is not baseline)]
    if (scale := _scale(likelihood)) is not None:
        rows += [_row("exponents", likelihood, Power(k), cl) for k in EXPONENTS]
        decade = 10.0 ** round(math.log10(scale))
        cuts = (LogFlat(*(float(f"{decade * end:.0e}") for end in ends)) for ends in _CUT_OFFS)
        rows += [_row("cut-offs", likelihood, prior, cl) for prior in cuts]
    if nuisances:
        rows += _varied(likelihood, next(p for p in [*chosen, *_panel(likelihood)] if p.name == baseline.prior), cl)
    if power_scaling:
        notes.append(
            "Power-scaling (above 0.05 is sensitive) sees only small changes of one prior, and none of a flat one."
        )

    assert baseline.limit is not None
    is_closed = likelihood.kind == "closed" and baseline.central is not None
    half_width = float(np.ptp(baseline.central or 0)) / 2
    unit = half_width if is_closed else max(abs(baseline.limit), half_width) or 1.0
    rows = [row if row.limit is None else replace(row, shift=(row.limit - baseline.limit) / unit) for row in rows]
    return PriorSensitivity(model.parameter, cl, tuple(rows), _verdict(rows, is_closed), tuple(notes))


def _scale(likelihood: Likelihood) -> float | None:
    """Where a parameter that cannot be negative starts to be excluded."""
    parameter = likelihood.parameter
    if parameter.lower < 0 or parameter.integer:
        return None
    lower, upper = likelihood.within(3.0)
    end = upper if parameter.limit_side == "upper" else lower
    return float(f"{end:.1g}") if 0 < end < math.inf else None


def _panel(likelihood: Likelihood) -> list[Prior]:
    panel: list[Prior] = [Flat(), Jeffreys()]
    if isinstance(model := likelihood.model, Counting) and len(model.bins) == 1 and model.floating:
        panel.append(Reference())
    if (scale := _scale(likelihood)) is not None:
        # D'Agostini's positive attitude: whoever built the experiment gave a signal in its reach a fair chance.
        hopeful = (
            HalfNormal(scale),
            Triangular(0, 0, float(f"{4 * scale:.2g}")),
            LogNormal(round(math.log(scale / 2), 2), 1.15),
        )
        panel += [InverseSqrt(), LogFlat(), *hopeful]
    return panel


def _row(group: Group, likelihood: Likelihood, prior: Prior, cl: float, power_scaling: bool = False) -> PriorRow:
    row = PriorRow(group, prior.name, prior.words)
    try:
        posterior = likelihood.posterior(prior)
        limit, error = posterior.limit(cl)
        row = replace(row, limit=limit, error=error, power_scaling=_power_scaling(posterior) if power_scaling else None)
        pieces = posterior.shortest_pieces(cl)
        row = replace(row, shortest=(pieces[0][0], pieces[-1][1]), shortest_pieces=pieces)
        return replace(row, central=posterior.central(cl))
    except BayesLimitsError as error:
        return replace(row, reason=str(error))


def _power_scaling(posterior: Posterior) -> float:
    from arviz_stats import psense

    tree, name = posterior.draws(seed=posterior.likelihood.seed), variable_name(posterior.parameter.name)
    if not np.ptp(np.asarray(tree["log_prior"][name])):
        return 0.0
    draws = tree["posterior"][name]
    # ArviZ's distance is not meant for draws of any size and sign.
    tree["posterior"][name] = (draws - draws.mean()) / draws.std()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return float(psense(tree, var_names=[name], group="prior")[name])


def _varied(likelihood: Likelihood, prior: Prior, cl: float) -> list[PriorRow]:
    from bayeslimits.inference.fit import fit

    if not isinstance(likelihood.model, Counting) or not likelihood.model.floating:
        raise NotApplicableError("there are no nuisance priors to vary: that needs a counting model with nuisances")
    rows, rtol = [], 1e-2 if likelihood.diagnostics.uses_chains else 1e-3
    for name, words, build in nuisance_variations(likelihood.model):
        try:
            row = _row(
                "nuisances", fit(build(), priors=[prior], levels=[cl], rtol=rtol, seed=likelihood.seed), prior, cl
            )
        except BayesLimitsError as error:
            row = PriorRow("nuisances", name, words, reason=str(error))
        rows.append(replace(row, prior=name, words=words))
    return rows


def _verdict(rows: list[PriorRow], is_closed: bool) -> str:
    measure = "of the interval's half-width" if is_closed else "of its value"
    sentences = []
    for group, subject in (("priors", "the prior"), ("nuisances", "the nuisances' priors")):
        if others := [row for row in rows[1:] if row.group == group and row.shift is not None]:
            worst = max(others, key=lambda row: abs(row.shift or 0))
            size = abs(worst.shift or 0)
            degree = "little" if size < _SLIGHT else "moderately" if size < _MODERATE else "strongly"
            sentences.append(f"The limit depends {degree} on {subject}: by up to {size:.0%} {measure} ({worst.prior}).")
            if group == "priors" and size >= _SLIGHT and not is_closed:
                sentences.append("State the prior with the limit, and publish the R-function, which needs none.")
    return " ".join(sentences) or "No other prior gives a limit to compare with."

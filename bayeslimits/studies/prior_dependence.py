"""How much a limit depends on the prior, from one fit."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import level, listed
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import BayesLimitsError, NoAnswerError, NotApplicableError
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
from bayeslimits.priors.change_of_variable import Variable, find_variable
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.expected.limits import in_variable
from bayeslimits.studies.joint_priors import joint_prior_sensitivity
from bayeslimits.studies.variations import nuisance_variations

type Group = Literal["priors", "exponents", "cut-offs", "nuisances"]

EXPONENTS = (-0.9, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0)
"""The powers K of the scan over priors mu^K."""
_CUT_OFFS = ((1e-1, 1e1), (1e-2, 1e1), (1e-2, 1e3), (1e-4, 1e3), (1e-8, 1e3))
"""The ranges of the scan over log-flat priors, in units of the power of ten nearest to the limit."""
_SLIGHT, _MODERATE = 0.1, 0.3
"""The shifts at which the verdict changes from little to moderately to strongly; a choice of wording."""
_SCALE_DROP = 3.0
"""The panel's priors take their scale from where log L has fallen by this much, which is near a 95% limit."""
_TRIANGLE_SCALES, _LOG_NORMAL_WIDTH = 4, 1.15
"""The triangular prior ends at this many scales, and the lognormal one has a width of half a decade."""
_CHAINS_RTOL = 1e-2
"""The accuracy of a refit where it needs Markov chains, which are slow."""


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
        """The length of the central interval or, if there are several peaks, of the region that they fill."""
        if self.shortest_pieces and len(self.shortest_pieces) > 1:
            return sum(end - start for start, end in self.shortest_pieces)
        return self.central[1] - self.central[0] if self.central else None


@dataclass(frozen=True)
class PriorSensitivity:
    """The result of `prior_sensitivity`.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest. The limits are on the side that its `limit_side` names.
    level : float
        The credibility of the limits and intervals.
    rows : tuple of PriorRow
        Each prior's limit, intervals and `shift` from the baseline, which is the first row. A prior that gives no
        limit has a `reason`.
    verdict : str
        How strongly the limit depends on the prior, in words.
    notes : tuple of str
        Cautions.
    is_closed : bool
        Whether the likelihood is closed, so that a shift is held against the width of the interval.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter
    level: float
    rows: tuple[PriorRow, ...]
    verdict: str
    notes: tuple[str, ...]
    is_closed: bool = False

    def in_terms_of(self, variable: Variable | str) -> "PriorSensitivity":
        """Quote the same study in another variable, with the shifts and the verdict that follow.

        Parameters
        ----------
        variable : Variable or str
            One of the parameter's `variables` by name, or a name such as `"sqrt"`.

        Returns
        -------
        PriorSensitivity
            Its priors are still those on the fitted parameter. It has no shortest intervals, which do not carry over.
        """
        own = self.parameter
        variable = find_variable(variable, own.variables, own.name) if isinstance(variable, str) else variable
        parameter = own.in_terms_of(variable)
        return _compared(parameter, self.level, [_in(variable, row) for row in self.rows], self.notes, self.is_closed)


def prior_sensitivity(
    likelihood: Likelihood | Surface,
    priors: Iterable[Any] | None = None,
    cl: float | str = 0.95,
    *,
    nuisances: bool = False,
    power_scaling: bool = False,
) -> Any:
    """Show how much a limit depends on the prior. All priors on the parameter share the one fit.

    Besides the listed priors, a parameter that cannot be negative gets two scans: over the power K of mu^K, and over
    the cut-offs of a log-flat prior.

    Parameters
    ----------
    likelihood : Likelihood or Surface
        A fit or a saved result.
    priors : iterable of str or Prior, optional
        The priors to compare, of which the first that gives a limit is the baseline. The default is the model's own.
        A standard panel is added unless two or more are given.
    cl : float or str
        The credibility level.
    nuisances : bool
        Also vary the shapes and widths of the nuisances' priors, at the cost of a fit for each variation.
    power_scaling : bool
        Also compute ArviZ's power-scaling sensitivity for each prior.

    Returns
    -------
    PriorSensitivity
        A row for each prior, and a verdict. For a surface, each row has the region and the limit on each parameter.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> study = prior_sensitivity(bl.fit(bl.Poisson(3)), ["flat", "log-flat"], cl=0.9)
    >>> [round(row.limit, 2) for row in study.rows[:2]]
    [6.68, 5.32]
    """
    if isinstance(likelihood, Surface):
        if nuisances or power_scaling:
            raise likelihood.model.needs_one("varying the nuisances' priors" if nuisances else "power-scaling")
        return joint_prior_sensitivity(likelihood, priors, cl)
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

    is_closed = likelihood.kind == "closed" and baseline.central is not None
    return _compared(model.parameter, cl, rows, tuple(notes), is_closed)


def _compared(
    parameter: Parameter, cl: float, rows: list[PriorRow], notes: tuple[str, ...], is_closed: bool
) -> PriorSensitivity:
    """The study of these rows, with each one's shift from the first."""
    limit, half_width = rows[0].limit, float(np.ptp(rows[0].central or 0)) / 2
    assert limit is not None
    # A limit on a signed parameter may lie at zero, where a share of it means nothing.
    by_width = is_closed or (parameter.lower < 0 and half_width > abs(limit))
    unit = (half_width if by_width else abs(limit)) or 1.0
    rows = [row if row.limit is None else replace(row, shift=(row.limit - limit) / unit) for row in rows]
    return PriorSensitivity(parameter, cl, tuple(rows), _verdict(rows, by_width, is_closed), notes, is_closed)


def _in(variable: Variable, row: PriorRow) -> PriorRow:
    if row.limit is None:
        return row
    limit, error = in_variable(variable, row.limit, row.error or 0.0)
    ends = sorted(variable.of(row.central or ()).tolist())
    central = (ends[0], ends[1]) if ends else None
    return replace(row, limit=limit, error=error, central=central, shortest=None, shortest_pieces=None)


def _scale(likelihood: Likelihood) -> float | None:
    """The value at which the data start to exclude the parameter, or None if it is an integer or can be negative."""
    parameter = likelihood.parameter
    if parameter.lower < 0 or parameter.integer:
        return None
    lower, upper = likelihood.within(_SCALE_DROP)
    end = upper if parameter.limit_side == "upper" else lower
    return float(f"{end:.1g}") if 0 < end < math.inf else None


def _panel(likelihood: Likelihood) -> list[Prior]:
    panel: list[Prior] = [Flat(), Jeffreys()]
    if len(likelihood.model.bins) == 1 and likelihood.model.floating:
        panel.append(Reference())
    if (scale := _scale(likelihood)) is not None:
        # D'Agostini's positive attitude: whoever built the experiment gave a signal in its reach a fair chance.
        hopeful = (
            HalfNormal(scale),
            Triangular(0, 0, float(f"{_TRIANGLE_SCALES * scale:.2g}")),
            LogNormal(round(math.log(scale / 2), 2), _LOG_NORMAL_WIDTH),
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

    if not likelihood.model.floating:
        raise NotApplicableError("there are no nuisance priors to vary: that needs a model with named nuisances")
    rows, rtol = [], _CHAINS_RTOL if likelihood.diagnostics.uses_chains else DEFAULT_RTOL
    for name, words, build in nuisance_variations(likelihood.model):
        try:
            varied = fit(build(), priors=[prior], levels=[cl], rtol=rtol, seed=likelihood.seed)
            row = _row("nuisances", varied, prior, cl)
        except BayesLimitsError as error:
            row = PriorRow("nuisances", name, words, reason=str(error))
        rows.append(replace(row, prior=name, words=words))
    return rows


def _verdict(rows: list[PriorRow], by_width: bool, is_closed: bool) -> str:
    measure = "of the interval's half-width" if by_width else "of its value"
    sentences, advice = [], []
    scanned = [row.shift for row in rows if row.group in ("exponents", "cut-offs") and row.shift is not None]
    for group, subject in (("priors", "the prior"), ("nuisances", "the nuisances' priors")):
        if others := [row for row in rows[1:] if row.group == group and row.shift is not None]:
            worst = max(others, key=lambda row: abs(row.shift or 0))
            size = abs(worst.shift or 0)
            degree = "little" if size < _SLIGHT else "moderately" if size < _MODERATE else "strongly"
            first = sum(row.group == group for row in rows)
            among = f"among the first {first} priors, " * bool(scanned and group == "priors")
            share = f"up to {size:.0%}" if size >= 0.01 else "under 1%"
            amount = f"{among}by {share} {measure} ({worst.prior})"
            sentences.append(f"The limit depends {degree} on {subject}: {amount}.")
            if group == "priors" and size >= _SLIGHT and not is_closed:
                advice.append(f"{ADVICE}State the prior with the limit, and publish the R-function, which needs none.")
    if scanned:
        reach = f"from {min(scanned):+z.0%} to {max(scanned):+z.0%}"
        sentences.append(f"In the scans of powers and cut-offs, which go to extremes, its shift runs {reach}.")
    return " ".join(sentences + advice) or "No other prior gives a limit to compare with."

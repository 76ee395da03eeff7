"""The table of engines, and `auto`, which runs the cheapest one that does the job.

Importance sampling is tried first, on a small budget. If that does not reach the accuracy, Markov chains take over,
and whichever of the two ends with the smaller error is kept.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import Engine, Request, pilot_likelihood
from bayeslimits.inference.engines.integration.engine import (
    FIRST_PASS,
    FULL_BUDGET,
    TRIAL_BUDGET,
    Integrate,
    Integrations,
    completed,
)
from bayeslimits.inference.engines.integration.refinement import Integration
from bayeslimits.inference.engines.mcmc.engine import EnsembleEngine, NutsEngine
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.proposals.bulk import fitting_cost
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.likelihood import Likelihood

_NEARLY_GAUSSIAN = 0.7
"""Below this effective share, the proposal about the mode is not worth a pass if one can be fitted to the bulk."""


class Auto:
    """The default `Engine`."""

    integrates_per_bin = True

    def obstacle(self, laplace: LaplaceApproximation) -> None:
        return None

    def run(self, laplace: LaplaceApproximation, request: Request) -> Likelihood:
        if ENGINES["integrate"].obstacle(laplace):
            return _checked_run("ensemble", laplace, request)
        if not laplace.may_need_chains:
            return _checked_run("integrate", laplace, request)
        integrations, sound = Integrations(laplace, request), []
        # Chains are slow to weigh distant modes. Modes that adjoin are the sign of a funnel, which they follow well.
        are_distant = bool(laplace.mixture) or laplace.has_deep_valley
        # Where each bin is an integral, their warm-up alone costs more than importance sampling's whole budget.
        # So it does where each point sums over very many events.
        is_long = bool(laplace.density.model.spectra) and laplace.density.cost * FIRST_PASS >= TRIAL_BUDGET
        # But no mixture holds a sheet or very many folds, and there each component would take long to set up.
        defies_mixtures = laplace.is_for_chains and (laplace.has_many_folds or laplace.straightened.stages > 0)
        is_costly = laplace.is_collapsed and not defies_mixtures
        is_preferred = is_long or is_costly or (are_distant and not laplace.is_collapsed)
        for trial in _trials(laplace, integrations, is_preferred):
            integration = trial.integration
            if (is_preferred or integration.cost * FIRST_PASS < TRIAL_BUDGET) and integration.is_promising:
                integration.refine(trial.budget, hopeful=trial.is_hopeful)
                if trial.is_last and (integration.health.is_sound or integration.health.may_recover):
                    integration.refine(FULL_BUDGET)
                if integration.health.is_sound and not integration.has_short_tails:
                    if trial.is_last or integration.shortfall.reducible <= 1:
                        return integrations.surest(integration)
                    sound.append(integration)
        if not laplace.for_chains():
            return integrations.result()
        try:
            chained = _checked_run("ensemble", laplace, request)
        except IntegrationError:
            if not (last := completed(integrations)):
                raise
            return integrations.surest(last)
        error = request.accuracy.shortfall(chained).error
        if error > request.accuracy.rtol and (last := completed(sound)) and last.shortfall.error < error:
            return integrations.surest(last)
        return chained


class _Trial(NamedTuple):
    """A hopeful one ends as soon as the accuracy looks out of reach. A last one is kept if it is sound at all."""

    integration: Integration
    budget: float
    is_hopeful: bool
    is_last: bool = False


def _trials(laplace: LaplaceApproximation, integrations: Integrations, is_preferred: bool) -> Iterator[_Trial]:
    """Give the integrations in the order in which they are tried.

    A proposal that is fitted to the bulk is nearly always the better one. So the one about the mode first gets only
    the work that fitting would cost. With one mode, the fitted one is not given up for one large weight early on,
    since chains take ten times as long on such models.
    """
    if laplace.averaged():
        bulk = integrations.of(laplace.averaged)
        if not laplace.other_form:
            if (about_mode := integrations.of(laplace.mixed)).first_share > _NEARLY_GAUSSIAN:
                yield _Trial(about_mode, fitting_cost(laplace.straightened), is_hopeful=True)
            yield _Trial(bulk, TRIAL_BUDGET, is_hopeful=False, is_last=is_preferred)
        yield _Trial(bulk, FULL_BUDGET if is_preferred or not laplace.other_form else TRIAL_BUDGET, is_hopeful=True)
    for integration in integrations if is_preferred or not laplace.other_form else ():
        yield _Trial(integration, TRIAL_BUDGET, is_hopeful=not is_preferred, is_last=is_preferred)


ENGINES: dict[str, Engine] = {
    "auto": Auto(),
    "integrate": Integrate(),
    "ensemble": EnsembleEngine(),
    "nuts": NutsEngine(),
}


def run_engine(name: str, laplace: LaplaceApproximation, request: Request) -> Likelihood:
    """Run an engine. None follows a likelihood that never falls, and then the improper posterior is the cause named."""
    try:
        return _checked_run(name, laplace, request)
    except IntegrationError:
        coarse = laplace.coarse
        if np.any(np.isinf([coarse.lower, coarse.upper]) & (coarse.drops[[0, -1]] < BULK)):
            with suppress(IntegrationError):
                pilot_likelihood(laplace).posterior(request.accuracy.priors[0])
        raise


def _checked_run(name: str, laplace: LaplaceApproximation, request: Request) -> Likelihood:
    if obstacle := ENGINES[name].obstacle(laplace):
        raise obstacle
    return ENGINES[name].run(laplace, request)

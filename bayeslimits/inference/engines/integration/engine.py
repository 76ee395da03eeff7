"""The `integrate` engine, which tries each suitable way to integrate until one has sound weights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.engines.base import Request
from bayeslimits.inference.engines.integration.refinement import Integration
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.results.likelihood import Likelihood

FULL_BUDGET = 3e10
"""The most work for one curve, in numbers computed, which is about 20 s of one core."""
TRIAL_BUDGET = FULL_BUDGET / 5
"""The work that one way to integrate gets while there are others, which is about what the warm-up of chains costs."""
FIRST_PASS = 2e4
"""The points that a first pass over all the nodes of a curve needs."""


class Integrate:
    """An `Engine` that is exact, uses quadrature or samples by importance, as the number of nuisances allows."""

    integrates_per_bin = True

    def obstacle(self, laplace: LaplaceApproximation) -> IntegrationError | None:
        if laplace.combines_flips:
            return IntegrationError("the nuisances have too many modes to integrate one by one. Use the engine 'auto'")
        return None

    def run(self, laplace: LaplaceApproximation, request: Request) -> Likelihood:
        return Integrations(laplace, request).result()


class Integrations:
    """The ways to integrate, the likeliest first. Each is set up when it is first needed, and then kept."""

    def __init__(self, laplace: LaplaceApproximation, request: Request) -> None:
        self._laplace = laplace
        self._forms = (
            [laplace.mixed, laplace.averaged, laplace.recentred] if laplace.density.size > 1 else [laplace.mixed]
        )
        if laplace.other_form and not laplace.mixture and laplace.straightened.stages:
            self._forms.reverse()
        self.of = cache(lambda form: (own := form()) and Integration(own, request))

    def __iter__(self) -> Iterator[Integration]:
        return filter(None, map(self.of, self._forms))

    def surest(self, integration: Integration) -> Likelihood:
        """Give this curve or, if its weights have a heavy tail, a sounder one that follows the bend which causes that.

        A sample that lacks the rare large weights is biased by more than its scatter shows.
        """
        laplace = self._laplace
        is_about_one_mode = not (laplace.other_form or laplace.mixture) and integration is self.of(laplace.mixed)
        if is_about_one_mode and integration.health.is_doubtful and laplace.density.size > 1:
            other = self.of(laplace.recentred)
            if other and other.cost * FIRST_PASS < TRIAL_BUDGET and other.is_promising:
                other.refine(TRIAL_BUDGET, hopeful=True)
                is_precise = other.shortfall.reducible <= max(integration.shortfall.reducible, 1)
                if is_precise and other.health.is_sound and not other.health.is_doubtful:
                    return other.result()
        return integration.result()

    def result(self) -> Likelihood:
        """Give the first sound curve, or refuse with the cure."""
        if integration := completed(self):
            return self.surest(integration)
        health, laplace = next(iter(self)).health, self._laplace
        if laplace.may_need_chains and laplace.for_chains():
            cure = "Use the engine 'auto'"
        elif laplace.has_distant_peaks:
            name = laplace.density.model.parameter.name
            cure = f"Markov chains cannot stand in, since the likelihood has several peaks in {name}; bound it to one"
        else:
            cure = "Markov chains cannot stand in for this model. Hold the least Gaussian nuisance fixed, or bound it"
        raise IntegrationError(
            f"the nuisances are too far from Gaussian for importance sampling (effective share "
            f"{health.effective_share:.2%}, Pareto k {health.pareto_k:.2f}). {cure}"
        )


def completed(integrations: Iterable[Integration]) -> Integration | None:
    """Find the first whose weights are sound after the full budget. Those that look poor come last."""
    for is_promising in (True, False):
        for integration in integrations:
            if integration.is_promising == is_promising:
                integration.refine(FULL_BUDGET)
                if integration.health.is_sound:
                    return integration
    return None

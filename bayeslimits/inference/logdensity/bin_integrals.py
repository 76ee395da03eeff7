"""The integral of each bin over its own nuisances, where its mean is an offset plus a slope times each of them.

The nuisance that moves the mean most is integrated by `OneError`. Any others matter only through their sum, so however
many they are, one Gauss rule for that sum serves. The rule follows from the sum's moments. So that it lies where the
count pulls the sum, each prior is first multiplied by exp(tilt * slope * x), which the weights then undo.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.one_error import Integral, OneError, Rule, pulled_mean, summed
from bayeslimits.models.constraints import Constraint, Normal

RULES = (Rule(4, 4.5, 16, 11, 3), Rule(6, 5, 22, 14, 4), Rule(8, 6, 30, 18, 6), Rule(12, 7, 44, 24, 9))
"""Ever finer rules. Each is about ten times as accurate as the one before."""
_AT_ONCE = 4096
"""The integrals in one call, whose arrays then stay in the processor's cache."""
_STEEPEST = 0.9
"""A tilt may use up this share of a gamma prior's rate, since the tilted prior must still fall off."""
_LEAST_VARIANCE = 1e-200
"""This keeps a sum whose slopes are all zero from being divided by zero."""
_METROPOLIS_STEPS = 10
"""The steps for each draw of a bin's further nuisances. Half or more of them are accepted."""
_PER_NODE, _PER_RANGE, _PER_SUM = 20, 300, 3000
"""The numbers computed for one node, for finding one range, and for one Gauss rule. These are empirical."""


@dataclass(frozen=True)
class Laws:
    """The PyMC model's own terms: that of a count given its mean, and each kind of prior's given its arguments."""

    count: Callable[[Array, Array], Array]
    priors: Mapping[bool, Callable[[Array, Array, Array], Array]]
    """By whether the prior is a gamma law."""


class BinIntegrals:
    """`bins` and `constraints` have an entry for each nuisance. Within a bin, the first should be the largest.

    The methods take the offsets (bins, points) and the slopes (nuisances, points).
    """

    def __init__(
        self, laws: Laws, counts: Array, floors: Array, bins: Array, constraints: Sequence[Constraint]
    ) -> None:
        self._laws, self._counts, self._floors, self._bins = laws, counts[:, None], floors[:, None], bins
        self._constraints = constraints
        self._is_gamma = np.array([not isinstance(own, Normal) for own in constraints], dtype=bool)
        self._priors = (
            np.array([(*c.arguments(), c.lower, c.upper) for c in constraints], float).reshape(-1, 4).T[..., None]
        )
        order = np.argsort(bins, kind="stable")
        self._ranks = np.empty(len(bins), dtype=int)
        self._ranks[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
        numbers = np.bincount(bins, minlength=len(counts))
        self._bare = np.flatnonzero(numbers == 0)
        self._lone = np.flatnonzero(numbers[bins] == 1)
        self._leading = np.flatnonzero((numbers[bins] > 1) & (self._ranks == 0))
        self._further = np.flatnonzero(self._ranks > 0)
        rows = np.zeros(len(counts), dtype=int)
        rows[bins[self._leading]] = np.arange(len(self._leading))
        self._leader = rows[bins[self._further]]
        entries = np.ones(len(self._further)), (self._leader, np.arange(len(self._further)))
        self._sum = sparse.csr_matrix(entries, (len(self._leading), len(self._further)))

    def cost(self, rule: Rule) -> int:
        """About how many numbers the integrals at one point compute."""
        near = _PER_RANGE + _PER_NODE * rule.legendre
        crowded = len(self._leading) * (_PER_SUM + rule.others * near) + len(self._further) * near
        return _PER_NODE * (len(self._bare) + (rule.hermite + 2) * len(self._lone)) + crowded

    def __call__(self, offsets: Array, slopes: Array, rule: Rule, *, with_slopes: bool = False) -> Integral:
        """The log-integrals (bins, points), and on request their derivatives in each offset and each slope."""
        log, by_offset, by_slope = np.empty(offsets.shape), np.empty(offsets.shape), np.empty(slopes.shape)
        bare = self._bare
        means = np.where(self._floors[bare] > 0, np.maximum(offsets[bare], self._floors[bare]), offsets[bare])
        log[bare] = self._laws.count(self._counts[bare], means)
        by_offset[bare] = (means == offsets[bare]) * (self._counts[bare] / np.maximum(means, math.ulp(0.0)) - 1)
        bins = self._bins[self._lone]
        found = self._integrals(self._lone, offsets[bins], slopes, rule, with_slopes)
        log[bins] = found.log
        if with_slopes:
            by_offset[bins], by_slope[self._lone] = found[1:]
        if self._leading.size:
            bins = self._bins[self._leading]
            found, by_further = self._crowded(offsets[bins], slopes, rule, with_slopes)
            log[bins] = found.log
            if with_slopes:
                by_offset[bins], by_slope[self._leading], by_slope[self._further] = *found[1:], by_further
        return Integral(log, by_offset, by_slope) if with_slopes else Integral(log)

    def holding(self, values: Array) -> Callable[[Array, Array, Rule], Array]:
        """A function that gives, for each nuisance, its bin's log-integral with it held at its entry in `values`."""
        parts = []
        for rank in range(self._ranks.max() + 1):
            held, rows = np.flatnonzero(self._ranks == rank), np.full(len(self._counts), -1)
            bins = self._bins[held]
            rows[bins] = np.arange(len(held))
            rest = np.flatnonzero((rows[self._bins] >= 0) & (self._ranks != rank))
            arguments = self._counts[bins, 0], self._floors[bins, 0], rows[self._bins[rest]]
            parts.append(
                (held, rest, BinIntegrals(self._laws, *arguments, [self._constraints[i] for i in rest.tolist()]))
            )

        def integrals(offsets: Array, slopes: Array, rule: Rule) -> Array:
            log = np.empty(slopes.shape)
            for held, rest, own in parts:
                log[held] = own(offsets[self._bins[held]] + slopes[held] * values[held, None], slopes[rest], rule).log
            return log

        return integrals

    def draw(self, offsets: Array, slopes: Array, rule: Rule, rng: np.random.Generator) -> Array:
        """The nuisances (nuisances, points), drawn given the counts."""
        x, offsets = np.empty(slopes.shape), offsets.copy()
        if self._leading.size:
            bins = self._bins[self._leading]
            x[self._further] = self._drawn_further(offsets[bins], slopes, rule, rng)
            offsets[bins] += self._sum @ (slopes * x)[self._further]
        first = np.flatnonzero(self._ranks == 0)
        for rows, integrand in self._integrands(first, offsets[self._bins[first]], slopes):
            x[first[rows]] = integrand.draw(rng)
        return x

    def _integrands(self, chosen: Array, offsets: Array, slopes: Array) -> Iterator[tuple[Array, OneError]]:
        """The integrands over the chosen nuisances, a few of one kind at a time, each with its places among those."""
        step = max(1, _AT_ONCE * max(len(chosen), 1) // max(offsets.size, 1))
        for is_gamma in (False, True):
            alike = np.flatnonzero(self._is_gamma[chosen] == is_gamma)
            for rows in (alike[start : start + step] for start in range(0, len(alike), step)):
                own, bins = chosen[rows], self._bins[chosen[rows]]
                arrays = (
                    *self._priors[:, own],
                    self._counts[bins],
                    self._floors[bins],
                    offsets[..., rows, :],
                    slopes[own],
                )
                yield rows, OneError(self._laws.count, self._laws.priors[is_gamma], is_gamma, *arrays)

    def _integrals(self, chosen: Array, offsets: Array, slopes: Array, rule: Rule, with_slopes: bool) -> Integral:
        """The integrals over the chosen nuisances, with offsets of shape (..., chosen, points)."""
        found = np.empty((3 if with_slopes else 1, *offsets.shape))
        for rows, integrand in self._integrands(chosen, offsets, slopes):
            for whole, part in zip(found, integrand.integral(rule, slopes=with_slopes), strict=False):
                whole[..., rows, :] = part
        return Integral(*found)

    def _tilts(self, offsets: Array, slopes: Array) -> Array:
        """For each crowded bin, about the slope of the count's term at the mode of its nuisances."""
        totals = []
        for chosen in (self._leading, self._further):
            (first, second, lower, upper), is_gamma = self._priors[:, chosen], self._is_gamma[chosen, None]
            mean, sd = np.where(is_gamma, [first / second, np.sqrt(np.abs(first)) / second], [first, second])
            totals.append((slopes[chosen] * np.clip(mean, lower, upper), (slopes[chosen] * sd) ** 2))
        mean, variance = (leading + self._sum @ further for leading, further in zip(*totals, strict=True))
        counts, mean = self._counts[self._bins[self._leading]], mean + offsets
        pulled = pulled_mean(counts, mean, variance)
        tilts = np.where(pulled > 0, counts / pulled - 1, np.clip(-mean / (variance + _LEAST_VARIANCE), -1, 0))
        # The gamma priors of a bin share the steepest tilt, which is safe and needs no search for the flattest.
        used = self._is_gamma[self._further, None] * tilts[self._leader] * slopes[self._further]
        used = self._sum @ np.maximum(used / self._priors[1, self._further], 0) ** 4
        return tilts / (1 + used / _STEEPEST**4) ** 0.25

    def _tilted_priors(self, tilts: Array, slopes: Array) -> Iterator[tuple[Array, OneError]]:
        for rows, integrand in self._integrands(self._further, tilts[self._leader], slopes):
            yield rows, integrand.tilted_prior(integrand.offset * integrand.slope)

    def _crowded(self, offsets: Array, slopes: Array, rule: Rule, with_slopes: bool) -> tuple[Integral, Any]:
        """The integrals of the bins with several nuisances, and their derivatives in the further ones' slopes."""
        tilts, own = self._tilts(offsets, slopes), slopes[self._further]
        log_masses, means = np.empty((2, *own.shape))
        moments = np.zeros((2 * rule.others, *own.shape))
        for rows, prior in self._tilted_priors(tilts, slopes):
            log_masses[rows], x, terms = prior.atoms(rule)
            means[rows] = mean = (terms * x).sum(axis=0)
            x -= mean
            for moment in moments:
                moment[rows] = terms.sum(axis=0)
                terms *= x
        variance = self._sum @ (own**2 * moments[2]) + _LEAST_VARIANCE
        scales = own / np.sqrt(variance)[self._leader]
        cumulants = [self._sum @ (scales**j * cumulant) for j, cumulant in enumerate(_cumulants(moments))]
        nodes, weights = _gauss_rule(_moments(cumulants))
        sums = self._sum @ (own * means) + np.sqrt(variance) * nodes
        inner = self._integrals(self._leading, offsets + sums, slopes, rule, with_slopes)
        log, shares = summed(inner.log - tilts * sums, weights)
        log += self._sum @ log_masses
        if not with_slopes:
            return Integral(log), None
        pulls = shares * inner.by_offset
        by_offset = pulls.sum(axis=0)
        # Given the sum, each nuisance is taken at its linear regression on it. Slopes only steer the engines.
        by_further = means * by_offset[self._leader] + scales * moments[2] * (pulls * nodes).sum(axis=0)[self._leader]
        return Integral(log, by_offset, (shares * inner.by_slope).sum(axis=0)), by_further

    def _drawn_further(self, offsets: Array, slopes: Array, rule: Rule, rng: np.random.Generator) -> Array:
        """By independent Metropolis steps from the tilted priors, with the leading nuisance integrated out."""
        tilts, own = self._tilts(offsets, slopes), slopes[self._further]
        chosen, trial, held = np.empty(own.shape), np.empty(own.shape), np.full(offsets.shape, -np.inf)
        for _ in range(_METROPOLIS_STEPS):
            for rows, prior in self._tilted_priors(tilts, slopes):
                trial[rows] = prior.draw(rng)
            sums = self._sum @ (own * trial)
            weights = self._integrals(self._leading, offsets + sums, slopes, rule, False).log - tilts * sums
            is_accepted = weights + rng.exponential(size=held.shape) >= held
            chosen, held = np.where(is_accepted[self._leader], trial, chosen), np.where(is_accepted, weights, held)
        return chosen


def _cumulants(moments: Array) -> list[Array]:
    """From central moments of the orders 0, 1, 2, ... to the cumulants, which add up in a sum."""
    cumulants = [np.zeros(moments.shape[1:])] * 2
    for n in range(2, len(moments)):
        cumulants.append(moments[n] - _lower_terms(cumulants, moments, n))
    return cumulants


def _moments(cumulants: list[Array]) -> list[Array]:
    """The inverse of `_cumulants`, for a variance of one."""
    cumulants[2] = np.ones(cumulants[2].shape)
    moments = [cumulants[2], cumulants[1]]
    for n in range(2, len(cumulants)):
        moments.append(cumulants[n] + _lower_terms(cumulants, moments, n))
    return moments


def _lower_terms(cumulants: Any, moments: Any, n: int) -> Any:
    return sum(math.comb(n - 1, j - 1) * cumulants[j] * moments[n - j] for j in range(2, n - 1))


def _gauss_rule(moments: list[Array]) -> tuple[Array, Array]:
    """The nodes and weights (order, ...) that match these moments, by Chebyshev's algorithm and a Jacobi matrix."""
    order, current = len(moments) // 2, np.array(moments)
    jacobi, earlier = np.zeros((*current.shape[1:], order, order)), np.zeros(current.shape)
    centre, spread = current[1], current[0]
    for k in range(1, order):
        earlier, current = current, current[1:] - centre * current[:-1] - spread * earlier[: len(current) - 1]
        centre, spread = current[k + 1] / current[k] - earlier[k] / earlier[k - 1], current[k] / earlier[k - 1]
        jacobi[..., k, k], jacobi[..., k, k - 1] = centre, np.sqrt(spread)
    nodes, vectors = np.linalg.eigh(np.where(np.isfinite(jacobi), jacobi, 0.0))
    return np.moveaxis(nodes, -1, 0), np.moveaxis(vectors[..., 0, :] ** 2, -1, 0)

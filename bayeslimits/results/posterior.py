"""Likelihood times prior: limits, intervals and moments. The computations are in `numerics`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import notebook
from bayeslimits._core.checks import level
from bayeslimits._core.defaults import DEFAULT_SEED, ONE_SIGMA
from bayeslimits.errors import NoAnswerError
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.priors import Prior
from bayeslimits.priors.change_of_variable import Variable, find_variable
from bayeslimits.results.draws import Candidates, joint_draws, with_variable
from bayeslimits.results.likelihood_curve import LikelihoodCurve, elementwise
from bayeslimits.results.numerics import Numerics
from bayeslimits.results.reexpressed import Reexpressed
from bayeslimits.results.summary import Summary
from bayeslimits.results.univariate.continuous import Pieces

if TYPE_CHECKING:
    import xarray as xr

type Level = float | str
type CandidateMaker = Callable[[Posterior, int, np.random.Generator], Candidates | None]

_DRAWS, _FEWER_DRAWS, _MANY_NUISANCES = 1000, 250, 500
"""The draws in a chain by default, and the smaller number that saves memory where there are many nuisances."""


class Posterior[L: LikelihoodCurve]:
    """The probability distribution of the parameter, given the data and one prior.

    Get one from `Likelihood.posterior`. Its density is the likelihood times the prior, normalised over the parameter's
    range. Limits default to 95%, and intervals to one sigma (68.27%).

    A figure that cannot be trusted is not given. The method raises a `NoAnswerError` that says why: an
    `ImproperPosteriorError` if the figure depends on where a long tail is cut off, or an `IntegrationError` if its
    numerical error is too large.

    Parameters
    ----------
    likelihood, numerics, candidates
        The curve, the computations on it and the source of joint draws, which `Likelihood.posterior` supplies.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> posterior = bl.fit(bl.Poisson(observed=3, background=1.2)).posterior()
    >>> round(posterior.upper_limit("90%"), 2)
    5.54
    >>> round(posterior.mode(), 2)
    1.8
    """

    _repr_html_ = notebook.html_of

    def __init__(self, likelihood: L, numerics: Numerics, candidates: CandidateMaker) -> None:
        self._likelihood, self._numerics, self._candidates = likelihood, numerics, candidates

    @property
    def likelihood(self) -> L:
        """The `Likelihood` that this posterior came from."""
        return self._likelihood

    @property
    def prior(self) -> Prior:
        """The prior on the fitted parameter. One that depends on the model, as `Jeffreys` does, is bound to it."""
        return self._numerics.prior

    @property
    def parameter(self) -> Parameter:
        """The name, range and unit of the quantity that the figures describe."""
        return self._numerics.parameter

    def upper_limit(self, cl: Level = 0.95) -> float:
        """Give the value below which the parameter lies with probability `cl`.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        float
            The limit. `error` gives its numerical error.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=0)).posterior()
        >>> round(posterior.upper_limit(0.9), 4)  # -log(0.1)
        2.3026
        """
        return self._numerics.upper_limit(level(cl)).value

    def lower_limit(self, cl: Level = 0.95) -> float:
        """Give the value at or above which the parameter lies with probability `cl`.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        float
            The limit.
        """
        return self._numerics.lower_limit(level(cl)).value

    def limit(self, cl: Level = 0.95) -> tuple[float, float]:
        """Give the limit on the side away from the insensitive value.

        That is the upper limit for a rate, and the lower limit for a lifetime or a mass scale.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        value, error : float
            The limit and its numerical error.
        """
        is_upper = self.parameter.limit_side == "upper"
        found = (self._numerics.upper_limit if is_upper else self._numerics.lower_limit)(level(cl))
        return found.value, found.error

    def central(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """Give the interval that leaves the probability (1 - `cl`) / 2 on either side.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        lower, upper : float
            The interval's ends.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=3)).posterior()
        >>> [round(end, 2) for end in posterior.central()]
        [2.09, 5.92]
        """
        return self._numerics.central(level(cl)).pairs[0]

    def shortest_pieces(self, cl: Level = ONE_SIGMA) -> Pieces:
        """Give the region of highest density that holds the probability `cl`.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        tuple of (float, float)
            The ends of each piece, in rising order. A posterior with several peaks can have several pieces.
        """
        return self._numerics.shortest(level(cl)).pairs

    def shortest(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """Give the shortest interval. It starts exactly at a bound if the density is highest there.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        lower, upper : float
            The outer ends of `shortest_pieces`. Any gaps between the pieces lie inside them.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=0)).posterior()
        >>> [round(end, 2) for end in posterior.shortest(0.9)]
        [0.0, 2.3]
        """
        pieces = self.shortest_pieces(cl)
        return pieces[0][0], pieces[-1][1]

    def symmetric(self, cl: Level = ONE_SIGMA) -> tuple[float, float] | None:
        """Give the interval centred on the maximum of the likelihood, which Cousins calls "equal ±".

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        (float, float) or None
            The interval's ends. None if it would cross a bound, or if the parameter is an integer.
        """
        found = self._numerics.symmetric(level(cl))
        return found.pairs[0] if found else None

    def mode(self) -> float:
        """Give the value at which the density is highest.

        Returns
        -------
        float
            The mode, which may lie on a bound.
        """
        return self._numerics.mode().value

    def median(self) -> float:
        """Give the value that has half of the probability below it.

        Returns
        -------
        float
            The median.
        """
        return self._numerics.median().value

    def mean(self) -> float:
        """Give the posterior mean. A long tail can rule it out even where the limits are sound.

        Returns
        -------
        float
            The mean.
        """
        return self._numerics.moment("mean").value

    def sd(self) -> float:
        """Give the posterior standard deviation. A long tail can rule it out even where the limits are sound.

        Returns
        -------
        float
            The standard deviation.
        """
        return self._numerics.moment("standard deviation").value

    def pdf(self, values: ArrayLike) -> Any:
        """Give the normalised density, or the probability of each value of an integer parameter.

        Parameters
        ----------
        values : float or array
            Values of the parameter.

        Returns
        -------
        float or array
            In the shape of `values`, and zero outside the range.
        """
        return elementwise(self._numerics.cut_offs.shape.pdf, values)

    def cdf(self, values: ArrayLike) -> Any:
        """Give the probability that the parameter is at most each value.

        Parameters
        ----------
        values : float or array
            Values of the parameter.

        Returns
        -------
        float or array
            In the shape of `values`.
        """
        return elementwise(self._numerics.cut_offs.shape.cdf, values)

    def quantile(self, probabilities: ArrayLike) -> Any:
        """Give the values at which `cdf` reaches some probabilities.

        Parameters
        ----------
        probabilities : float or array
            From 0 to 1. These two give the ends of the range, which may be infinite.

        Returns
        -------
        float or array
            In the shape of `probabilities`.
        """
        return elementwise(self._numerics.quantiles, probabilities)

    def error(self, probability: Level = 0.95) -> float:
        """Give the numerical error of a quantile or an upper limit.

        It counts sampling, the interpolation of the curve and the cut-off of the tail. It says how well the limit was
        computed, and is no part of the measurement's uncertainty.

        Parameters
        ----------
        probability : float or str
            The probability below the quantile, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        float
            The error, in the parameter's unit.
        """
        return self._numerics.error(level(probability))

    def summary(self, cl: Level = 0.95) -> Summary:
        """Give every limit, interval and moment at one level, with their numerical errors.

        Parameters
        ----------
        cl : float or str
            The credibility level, such as `0.9`, `"90%"` or `"1sigma"`.

        Returns
        -------
        Summary
            A figure that is refused is None there, with the reason in `notes`. A refused upper limit raises instead,
            unless it only falls in a gap between two peaks.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=3)).posterior()
        >>> summary = posterior.summary(0.9)
        >>> round(summary.upper_limit, 2), round(summary.mean, 2), round(summary.sd, 2)
        (6.68, 4.0, 2.0)
        """
        return self._numerics.summary(level(cl))

    def in_terms_of(self, variable: Variable | str) -> Posterior[L]:
        """Express the same belief in another variable.

        The prior is unchanged. Quantiles carry over, but the mode, the moments and the shortest intervals do not.

        Parameters
        ----------
        variable : Variable or str
            A function of the fitted parameter: a `Variable`, the name of one that the model defines, or a form such as
            `"sqrt"`, `"inverse"`, `"log"` or `"power:3"`.

        Returns
        -------
        Posterior
            The posterior of that variable.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=0)).posterior()
        >>> round(posterior.in_terms_of("sqrt").upper_limit(0.9) ** 2, 4)
        2.3026
        """
        original = self._numerics.original
        if isinstance(variable, str):
            variable = find_variable(variable, original.parameter.variables, original.parameter.name)
        return Posterior(self._likelihood, Reexpressed(original, variable), self._candidates)

    def as_prior(self, label: str = "") -> Prior:
        """Turn this posterior into the prior for further, independent data.

        Parameters
        ----------
        label : str, optional
            The prior's name in tables.

        Returns
        -------
        Prior
            A density in the fitted parameter, also after `in_terms_of`.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=0)).posterior()
        >>> later = bl.fit(bl.Poisson(observed=0)).posterior(posterior.as_prior())
        >>> round(later.upper_limit(0.9), 4)  # twice the exposure halves the limit
        1.1513
        """
        return self._numerics.original.as_prior(label)

    def draws(self, *, chains: int = 4, draws: int | None = None, seed: int = DEFAULT_SEED) -> xr.DataTree:
        """Draw the parameter and the nuisances together, for use with ArviZ.

        A curve without its model, such as a table, gives draws of the parameter alone.

        Parameters
        ----------
        chains : int
            The number of chains.
        draws : int, optional
            The draws in each chain. The default is 1000, or 250 for more than 500 nuisances.
        seed : int
            The same seed gives the same draws.

        Returns
        -------
        xarray.DataTree
            The groups `posterior` and `log_prior`, and `observed_data` if the data are counts. The posterior
            holds the expected counts too, unless there are more than 2,000 of them.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> posterior = bl.fit(bl.Poisson(observed=3)).posterior()
        >>> posterior.draws(chains=2, draws=100)["posterior"]["mu"].shape
        (2, 100)
        """
        if draws is None:
            draws = _FEWER_DRAWS if (self._likelihood.diagnostics.nuisances or 0) > _MANY_NUISANCES else _DRAWS
        own, original = self._numerics, self._numerics.original
        candidates = partial(self._candidates, Posterior(self._likelihood, original, self._candidates))
        with one_blas_thread():
            tree = joint_draws(original, candidates, chains, draws, seed)
        return with_variable(tree, original.parameter, own.variable) if isinstance(own, Reexpressed) else tree

    def __repr__(self) -> str:
        name = self.parameter.name
        try:
            sign = "<" if self.parameter.limit_side == "upper" else ">"
            limit = f"{name} {sign} {self.limit(0.95)[0]:.4g} {self.parameter.unit}".rstrip() + " (95% credible)"
        except NoAnswerError as error:
            limit = str(error)
        return f"<posterior of {name} under the prior {self.prior.name}: {limit}>"


def numerics_of(posterior: Posterior) -> Numerics:
    """What the engines and the studies need of a posterior, and users do not."""
    return posterior._numerics

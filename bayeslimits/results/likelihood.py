"""The result of a fit: the likelihood of the parameter with every nuisance integrated out, and no prior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, IntegrationError, NoAnswerError
from bayeslimits.priors import Prior
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.curve.piecewise import flat_curve
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.draws import Candidates
from bayeslimits.results.likelihood_curve import LikelihoodCurve
from bayeslimits.results.numerics import Numerics
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.univariate.errors import WORST_ERROR


class JointSource(Protocol):
    """What a curve came from: a fitted model, a saved file or other curves. It knows more than the curve does."""

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        """The log of the Fisher information against the parameter, with the nuisances integrated out or nominal."""

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        """Weighted joint points that can be resampled into draws from this posterior, if there are any."""

    def require_every_peak(self, posterior: Posterior, rng: np.random.Generator) -> None:
        """Raise an `IntegrationError` if a fresh search finds a peak that the curve lacks."""
        return  # without a model there is nothing to search


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood(LikelihoodCurve):
    """The likelihood of the parameter with every nuisance integrated out, and no prior on the parameter.

    Get one from `fit`, `combine`, `open_result` or `open_curve`. The costly integration is done, so a posterior under
    any prior takes only milliseconds.

    Attributes
    ----------
    model : Model
        The description that was fitted.
    engine : str
        The name of the engine that made the curve.
    seed : int
        The seed of its random numbers.
    diagnostics : Diagnostics
        The engine's figures of health, as attributes or as a mapping.
    curve : callable
        log L up to a constant, with its numerical error. `log` is the form to use.
    centre, width : float
        Roughly where the bulk of the likelihood lies, and how wide it is.
    log_insensitive : float
        `curve` at the insensitive value, where the experiment would see no signal.
    joint_source : JointSource
        What supplies draws of the nuisances and the Fisher information.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> likelihood = bl.fit(bl.Poisson(observed=0, background=1.2))
    >>> likelihood.kind
    'open'
    >>> [round(likelihood.posterior(prior).upper_limit(0.9), 2) for prior in ("flat", "inverse-sqrt")]
    [2.3, 1.35]
    """

    _repr_html_ = notebook.html_of

    joint_source: JointSource
    _posteriors: dict[Prior, Posterior[Likelihood]] = field(default_factory=dict, init=False)

    def posterior(self, prior: Any = None) -> Posterior[Likelihood]:
        """Apply a prior.

        Parameters
        ----------
        prior : Prior, str or distribution, optional
            A prior from `bayeslimits.priors`, its text form such as `"gamma:2,0.5"`, a SciPy or PyMC distribution, a
            log-density function or an earlier `Posterior`. The default is the model's first prior, or else flat.

        Returns
        -------
        Posterior
            The source of limits and intervals.

        Raises
        ------
        ImproperPosteriorError
            If the likelihood times this prior has no finite integral.
        """
        chosen = self.model.prior(prior)
        if chosen not in self._posteriors:
            self._posteriors[chosen] = Posterior(self, Numerics(self, chosen, self), self.joint_source.candidates)
        return self._posteriors[chosen]

    def bayes_factor(self, prior: Any) -> float:
        """Give the factor by which the data change the odds for a signal, against the insensitive value.

        It is the mean of the R-function over the prior, and so depends strongly on the prior's width.

        Parameters
        ----------
        prior : Prior, str or distribution
            A proper prior for the signal, in any form that `posterior` takes.

        Returns
        -------
        float
            Above 1 if the data favour a signal.

        Examples
        --------
        >>> import bayeslimits as bl
        >>> likelihood = bl.fit(bl.Poisson(observed=0))
        >>> round(likelihood.bayes_factor("exponential:1"), 3)
        0.5
        """
        posterior = self.posterior(prior)
        log_mass = self.log_mass(posterior.prior)
        log_evidence, error = numerics_of(posterior).log_evidence()
        if error > WORST_ERROR:
            cause = "the likelihood curve is known only roughly"
            if not self.log(numerics_of(posterior).rough_quantile(np.array([0.5]))[0]) > -BULK:
                cause = (
                    f"the prior {posterior.prior.name} lies in the likelihood's far tail, which is known only roughly. "
                    f"A prior that also covers the peak at {self.estimate:.3g} has one"
                )
            raise IntegrationError(f"no Bayes factor: its numerical error would be {error:.0%}, because {cause}")
        with np.errstate(over="ignore"):
            return float(np.exp(log_evidence - log_mass - self.log_insensitive))

    def save(self, path: str | Path) -> None:
        """Write a netCDF file that ArviZ opens, and to which `open_result` applies any prior without a refit.

        Parameters
        ----------
        path : str or Path
            The file to write, usually ending in `.nc`.
        """
        from bayeslimits.formats.saved_result import save_result

        save_result(self, path)

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        """Give the Fisher information, from which the `Jeffreys` and `Reference` priors are made.

        Parameters
        ----------
        marginal : bool
            Whether the nuisances are integrated out. Otherwise they are held at their nominal values.

        Returns
        -------
        callable
            The log of the information, as a function of an array of the parameter's values.
        """
        return self.joint_source.log_information(marginal=marginal)

    def log_mass(self, prior: Prior) -> float:
        """Integrate a prior over the parameter's range, to normalise it.

        Parameters
        ----------
        prior : Prior
            A proper prior. Any other raises an `InputError`.

        Returns
        -------
        float
            The log of the integral.
        """
        nothing_seen = flat_curve(self.parameter.lower, self.parameter.upper)
        blank = LikelihoodCurve(self.model, nothing_seen, self.centre, self.width, 0.0, "", 0, Diagnostics())
        try:
            return Numerics(blank, prior, self).log_evidence()[0]
        except NoAnswerError:
            raise InputError(
                f"the prior {prior.name} has no finite integral, or a tail too long to find it, and a Bayes factor or "
                "a mixture needs that integral; use a proper prior such as flat:0,10 or half-normal:2"
            ) from None

    def __repr__(self) -> str:
        return f"<{self.kind} likelihood of {self.parameter.name}, engine {self.engine}>\n{self.model!r}"

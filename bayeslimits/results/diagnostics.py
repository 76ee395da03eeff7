"""How a likelihood curve was made, and the figures that say how healthy the engine was."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar


@dataclass(frozen=True, kw_only=True, eq=False)
class Diagnostics(Mapping[str, float]):
    """The diagnostics of a curve that no single engine made, such as a table or a product of curves.

    Each engine returns a subclass. All of them can be read as a mapping of the figures that are not None.

    Attributes
    ----------
    nuisances, modes : int or None
        How many nuisances were integrated out, and how many of their modes were followed.
    rtol : float or None
        The relative error that the fit aimed at for the model's own priors.
    """

    nuisances: int | None = None
    modes: int | None = None
    rtol: float | None = None

    uses_chains: ClassVar[bool] = False
    """Whether Markov chains made the curve. A refit then takes seconds, so studies make few of them."""
    tail_is_approximate: ClassVar[bool] = True
    """Whether the far tail may be known only roughly, which widens the test for an improper posterior."""

    @property
    def method(self) -> str:
        """The way in which the nuisances were integrated out, in words. It is empty if there is nothing to say."""
        return ""

    def describe(self) -> str:
        """Give the method and its health in a few words."""
        return self.method

    def __getitem__(self, name: str) -> float:
        if name not in list(self):
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self) if getattr(self, field.name) is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass(frozen=True, kw_only=True, eq=False)
class QuadratureDiagnostics(Diagnostics):
    """The curve comes from a rule without sampling, or needed no integral at all."""

    tail_is_approximate = False

    @property
    def method(self) -> str:
        return "numerical quadrature" if self.nuisances else ""

    def describe(self) -> str:
        return "quadrature" if self.nuisances else "exact"


@dataclass(frozen=True, kw_only=True, eq=False)
class ImportanceDiagnostics(Diagnostics):
    """The curve comes from importance sampling.

    Attributes
    ----------
    effective_share : float
        The effective sample size over the number of points, at the worst of the values that decide the limits.
    pareto_k : float
        The shape of the weights' tail there. Above 0.7 their mean converges slowly.
    """

    effective_share: float
    pareto_k: float

    tail_is_approximate = False

    @property
    def method(self) -> str:
        return "importance sampling with quasi-random points"

    def describe(self) -> str:
        return f"importance sampling, effective share {self.effective_share:.0%}, Pareto k {self.pareto_k:.2f}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ChainDiagnostics(Diagnostics):
    """The curve comes from Hamiltonian Monte Carlo.

    Attributes
    ----------
    r_hat : float
        The largest R-hat of the parameter and the nuisances.
    chains, draws_per_chain : int
        How much was sampled.
    acceptance : float or None
        The share of trajectories that the `ensemble` engine accepted.
    divergences : int or None
        The number of trajectories of the `nuts` engine that diverged.
    """

    r_hat: float
    draws_per_chain: int
    chains: int
    acceptance: float | None = None
    divergences: int | None = None

    uses_chains = True

    @property
    def method(self) -> str:
        return "Hamiltonian Monte Carlo" if self.divergences is None else "the No-U-Turn sampler"

    def describe(self) -> str:
        divergences = "" if self.divergences is None else f", {self.divergences:.0f} divergences"
        return f"{self.chains:.0f} Markov chains, R-hat {self.r_hat:.2f}{divergences}"


def saved_diagnostics(engine: str, figures: Mapping[str, Any]) -> Diagnostics:
    """Rebuild the diagnostics of a saved result, which holds the engine's name and the figures."""
    if "r_hat" in figures:
        return ChainDiagnostics(**figures)
    if "pareto_k" in figures:
        return ImportanceDiagnostics(**figures)
    return (QuadratureDiagnostics if engine == "integrate" else Diagnostics)(**figures)

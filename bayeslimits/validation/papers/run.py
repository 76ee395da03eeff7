"""`validate`: the published figures, recomputed by every route that the library has."""

from dataclasses import dataclass

from bayeslimits._core.checks import check_seed
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits._core.progress import Progress, Step
from bayeslimits.validation.papers import cousins_examples, cousins_tables, dagostini
from bayeslimits.validation.papers.checks import Bench, Check

_PARTS = {
    "Cousins's Tables I to III": cousins_tables.three_events,
    "the neutrino mass": cousins_examples.neutrino_mass,
    "Mark II": cousins_examples.mark_ii,
    "an uncertain sensitivity": cousins_examples.uncertain_sensitivity,
    "KOTO": cousins_examples.koto,
    "the six boxes": dagostini.six_boxes,
    "R-functions": dagostini.r_functions,
    "the kaon mass": dagostini.kaon_mass,
    "closed forms with a nuisance": cousins_examples.nuisances,
}


@dataclass(frozen=True)
class Validation:
    """The result of `validate`.

    Attributes
    ----------
    checks : tuple of Check
        Every comparison that was made.
    """

    checks: tuple[Check, ...]

    @property
    def mismatches(self) -> tuple[Check, ...]:
        """The checks that failed."""
        return tuple(check for check in self.checks if not check.passed)

    @property
    def passed(self) -> bool:
        """Whether every check holds."""
        return not self.mismatches

    def __repr__(self) -> str:
        return f"<validation: {len(self.checks) - len(self.mismatches)} of {len(self.checks)} checks hold>"


def validate(*, nuts: bool = True, seed: int = DEFAULT_SEED, progress: Progress | None = None) -> Validation:
    """Recompute the published figures of Cousins and D'Agostini, and compare them with closed forms and the engines.

    Parameters
    ----------
    nuts : bool
        Whether to check the `nuts` engine too. Without it, nothing is compiled.
    seed : int
        The seed of the chains and the toys.
    progress : callable, optional
        Called with a line of text before each group of checks.

    Returns
    -------
    Validation
        Every check. A mismatch is reported there, and raises no error.
    """
    bench = Bench(("integrate", "nuts") if nuts else ("integrate",), check_seed(seed))
    checks: list[Check] = []
    for name, part in _PARTS.items():
        if progress:
            progress(Step(f"checking {name}"))
        checks += part(bench)
    return Validation(tuple(checks))

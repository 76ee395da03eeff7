"""`validate`: the published figures, recomputed by every route that the library has."""

from collections.abc import Callable

from bayeslimits._core.checks import check_seed
from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits.validation.papers import cousins_examples, cousins_tables, dagostini
from bayeslimits.validation.papers.checks import Bench
from bayeslimits.validation.results import Check, Validation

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


def validate(
    *, nuts: bool = True, seed: int = DEFAULT_SEED, progress: Callable[[str], None] | None = None
) -> Validation:
    """Compare published values, closed forms and the engines. Without `nuts`, nothing is compiled."""
    bench = Bench(("integrate", "nuts") if nuts else ("integrate",), check_seed(seed))
    checks: list[Check] = []
    for name, part in _PARTS.items():
        if progress:
            progress(f"checking {name}")
        checks += part(bench)
    return Validation(tuple(checks))

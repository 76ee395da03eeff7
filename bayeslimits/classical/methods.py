"""The table of classical methods, and `classical`, which applies one to a model's own data.

To add a method, give it a row in `CLASSICAL_METHODS` and its name in `_core.defaults.METHODS`. The command line,
`summarise`, `belt` and `coverage` then offer it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bayeslimits._core import checks
from bayeslimits._core.messages import require_known
from bayeslimits.classical import constructions
from bayeslimits.classical.asymptotic.method import AsymptoticCLs
from bayeslimits.classical.base import Classical, Method, Side, speaking_of
from bayeslimits.classical.constructions import Construction, on_the_mean
from bayeslimits.classical.hybrid import Hybrid
from bayeslimits.classical.likelihood_ratio import LikelihoodRatio
from bayeslimits.classical.poisson_intervals import crow_gardner, garwood, garwood_limits, root_n
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.inference.fit import as_model
from bayeslimits.models.parameter import Parameter

_EVERY_SIDE: tuple[Side, ...] = ("both", "lower", "upper")
CLASSICAL_METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        Construction("root-n", ("both",), of_counts=on_the_mean(root_n), notes=constructions.root_n_notes),
        Construction("garwood", _EVERY_SIDE, of_counts=on_the_mean(garwood, garwood_limits)),
        Construction("crow-gardner", ("both",), of_counts=on_the_mean(crow_gardner)),
        LikelihoodRatio("likelihood-ratio", _EVERY_SIDE),
        Construction("neyman", _EVERY_SIDE, of_measurements=constructions.neyman),
        Construction(
            "feldman-cousins",
            ("both",),
            of_counts=constructions.unified_for_counts,
            of_measurements=constructions.unified_for_measurements,
            notes=constructions.unified_notes,
        ),
        Hybrid("cls", ("upper",), relative=True),
        Hybrid("cousins-highland", ("upper",), relative=False),
        AsymptoticCLs("asymptotic-cls", ("upper",)),
    )
}


def classical(
    model: Any, method: str, levels: Iterable[float | str] | float | str | None = None, *, poi: str | None = None
) -> tuple[Classical, ...]:
    """Compute classical confidence intervals for a model's own data.

    Parameters
    ----------
    model : Model or pymc.Model
        The experiment.
    method : str
        `root-n`, `garwood` or `crow-gardner` for one count with a known background; `neyman` for a Gaussian
        measurement; `feldman-cousins` for either; `cls` or `cousins-highland` for one count with nuisances;
        `asymptotic-cls` for any model that can be simulated; or `likelihood-ratio` for any model.
    levels : float, str or a collection of them, optional
        Confidence levels, such as `0.9`, `"90%"` or `"1sigma"`. The default is the model's own.
    poi : str, optional
        The parameter of interest, as in `fit`.

    Returns
    -------
    tuple of Classical
        One result for each level. Those of `asymptotic-cls` also have `expected` and `significance`.

    Raises
    ------
    NotApplicableError
        If the method is not made for this model. The message says what it needs.
    NoAnswerError
        If the method gives no trustworthy interval for these data.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> round(classical(bl.Poisson(3), "garwood", 0.9)[0].upper_limit, 2)
    6.68
    """
    require_known("classical method", method, CLASSICAL_METHODS)
    stated = as_model(model, poi)
    chosen = [checks.level(level) for level in checks.listed(stated.levels if levels is None else levels)]
    if not chosen:
        raise InputError("a classical interval needs at least one level")
    entry, model = CLASSICAL_METHODS[method], stated.continuous()
    with speaking_of(method):
        entry.require(model, entry.sides[0], max(chosen))
        rows = entry.results(model, chosen)
        if all(row.interval is None and row.upper_limit is None for row in rows):
            raise NoAnswerError(rows[0].notes[0])
    return tuple(replace(row, notes=(*row.notes, *_range_notes(row, stated.parameter))) for row in rows)


def _range_notes(row: Classical, parameter: Parameter) -> Iterator[str]:
    name, (lower, upper) = parameter.name, row.interval or (parameter.lower, parameter.upper)
    is_empty = {
        "interval": upper < parameter.lower or lower > parameter.upper,
        "upper limit": row.upper_limit is not None and row.upper_limit < parameter.lower,
        "lower limit": row.lower_limit is not None and row.lower_limit > parameter.upper,
    }
    if empty := next((what for what, found in is_empty.items() if found), None):
        yield (
            f"{row.method} is unphysical at {100 * row.level:.4g}%: its {empty} excludes every value that {name} "
            "can take, so it is known to be one of the statements that miss"
        )
    elif lower < parameter.lower or upper > parameter.upper:
        yield f"{row.method} reaches unphysical values outside the range of {name}, and is not cut to it"
    if parameter.integer:
        yield f"the classical methods treat {name} as continuous; their intervals hold for the whole values within them"

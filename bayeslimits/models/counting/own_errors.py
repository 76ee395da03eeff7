"""The nuisances that belong to one bin each, and in which its mean is linear.

These are pyhf's staterror and shapesys, Combine's autoMCStats, and a table's normal or gamma errors. Where there are
many, they enter the graph last, so that the rest of it need not be run again while they are integrated out.
"""

from collections import defaultdict

from bayeslimits.models.constraints import Constraint, Gamma, Normal, Sideband
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import Scale, sources_of
from bayeslimits.models.counting.templates import BinErrors

FEWEST_OWN = 120
"""Fewer nuisances than this are integrated as quickly together with the shared ones: an empirical choice."""


def own_errors(model: CountingData) -> dict[str, int]:
    """The bin of each such nuisance; nothing if they are few. No two are factors on the same sample."""
    names = {name for name, own in model.constraints.items() if _is_concave(own) and len(model.reach_of(name)) == 1}
    if len(names) < FEWEST_OWN:
        return {}
    names -= {argument for value in model.derived for argument in value.function.arguments}
    scaled: dict[str, list[int]] = defaultdict(list)
    taken: set[int] = set()
    for effect in model.effects:
        if isinstance(effect, Scale):
            scaled[effect.source] += effect.samples
        elif isinstance(effect, BinErrors):
            taken.update(effect.samples)
        else:
            names.difference_update(sources_of(effect))
    names -= scaled.keys() & {name for e in model.effects if isinstance(e, BinErrors) for name in e.sources}
    for name, samples in scaled.items():
        if name in names and taken.isdisjoint(samples) and len(set(samples)) == len(samples):
            taken.update(samples)
        else:
            names.discard(name)
    own = {name: min(model.reach_of(name)) for name in model.constraints if name in names}
    return own if len(own) >= FEWEST_OWN else {}


def _is_concave(constraint: Constraint) -> bool:
    """Whether the prior is a plain normal, or a gamma law whose density stays finite at zero."""
    if isinstance(constraint, Normal):
        return constraint.sd_below is None
    return isinstance(constraint, Gamma | Sideband) and constraint.shape >= 1

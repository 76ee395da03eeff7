"""Several models as one, for a joint fit, where some have spectra."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.joining import joined, joint_names, merged, only_parameter_constraint
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.description import Unbinned, unbinned
from bayeslimits.models.structure import Nuisance


def joined_spectra(
    models: Sequence[Model], labels: Sequence[str], shared: Collection[str], parameter: Parameter
) -> Unbinned:
    """Nuisances named in `shared` become one; every other name gets its model's label in front."""
    nuisances: dict[str, Nuisance] = {}
    spectra, counts = [], dict[str, Model]()
    for model, label in zip(models, labels, strict=True):
        own = unbinned(model)
        if not (own or model.bins):
            raise InputError(f"{label} cannot share a systematic: a joint fit needs its model, not a curve")
        stated = own.shared if own else model.nuisances
        names = joint_names(stated, label, shared) | {model.parameter.name: parameter.name}
        for nuisance in stated:
            labelled = replace(nuisance, name=names[nuisance.name])
            nuisances[labelled.name] = merged(nuisances.get(labelled.name, labelled), labelled)
        for spectrum in model.spectra:
            aliases = {name: names[full] for name, full in spectrum.outer_names.items()}
            spectra.append(replace(spectrum, name=f"{label}:{spectrum.name}", aliases=aliases))
        if channels := own.channels if own else model:
            counts[label] = replace(channels, parameter_constraint=None)  # type: ignore[call-arg]
    part = joined(list(counts.values()), list(counts), shared, parameter, CardTerms(is_part=True)) if counts else None
    constraint = only_parameter_constraint(models)
    return Unbinned(tuple(spectra), tuple(nuisances.values()), part, constraint, parameter=parameter)

import dataclasses
import importlib
import inspect
import re
from functools import cached_property

import pytest

import bayeslimits as bl

PARTS = ("priors", "studies", "validation", "reporting", "reporting.figures", "formats")
PUBLIC_MODULES = ("bayeslimits", *(f"bayeslimits.{part}" for part in PARTS))


def test_the_names_are_pinned():
    assert " ".join(bl.__all__) == (
        "BayesLimitsError Channel Component Experiment Formula Free Gamma Gaussian ImproperPosteriorError InputError "
        "IntegrationError JointPosterior Likelihood LogNormal Measurements Model NoAnswerError Normal Normalisation "
        "NotApplicableError Parameter Poisson Posterior Sideband Spectra Spectrum Summary Surface Systematic Table "
        "Uniform "
        "Variable combine export_curve fit from_pymc load open_curve open_result priors reporting studies validation"
    )
    assert all(getattr(bl, name) for name in bl.__all__)


def test_results_cannot_be_changed():
    likelihood = bl.fit(bl.Poisson(3))
    with pytest.raises(dataclasses.FrozenInstanceError):
        likelihood.engine = "other"
    with pytest.raises(ValueError, match="read-only"):
        likelihood.curve.coefficients[0, 0] = 1
    with pytest.raises(AttributeError):
        likelihood.posterior().prior = None


def our_bases(kind):
    return [base for base in getattr(kind, "__mro__", ()) if base.__module__.startswith("bayeslimits")]


def public_members():
    """By name, each public function, class, method and property, with the definitions that it overrides."""
    found = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for own in filter(callable, (getattr(module, name) for name in module.__all__)):
            found[f"{own.__module__}.{own.__name__}"] = own, our_bases(own)[1:]
            for name in {name for base in our_bases(own) for name in vars(base) if not name.startswith("_")}:
                owner, *others = (base for base in our_bases(own) if name in vars(base))
                if is_method(member := getattr(owner, name)):
                    overridden = filter(is_method, (getattr(base, name) for base in others))
                    found[f"{owner.__module__}.{owner.__name__}.{name}"] = member, list(overridden)
    return dict(sorted(found.items()))


def is_method(member):
    return inspect.isfunction(member) or inspect.ismethod(member) or isinstance(member, property | cached_property)


def names_in(docstring, title):
    """The names that the NumPy-style sections with this title list."""
    sections = re.findall(rf"^(?:Other )?{title}\n-+\n(.*?)(?=^[\w ]+\n-+$|\Z)", docstring, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^[^\s:][^:\n]*", "".join(sections), re.MULTILINE)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def fault_in_docstring(member, inherited=()):
    """What is wrong, or None. Arguments that the `inherited` definitions describe need not be described again."""
    # A method may inherit its docstring. A class may not, nor keep the one that `dataclass` makes up.
    is_class = inspect.isclass(member)
    own, *others = (inspect.cleandoc(each.__doc__ or "") for each in (member, *inherited))
    if not (own if is_class else own or any(others)) or (is_class and own.startswith(f"{member.__name__}(")):
        return "has no docstring"
    if not callable(member) or (is_class and not inspect.isfunction(member.__init__)):
        return None
    signature = inspect.signature(member)
    arguments = {name for name in signature.parameters if name != "self" and not name.startswith("_")}
    listed = names_in(own, "Parameters")
    if is_class and not listed and (attributes := names_in(own, "Attributes")):
        # A result, which users read and do not make.
        unreal = {name for name in attributes - arguments if not hasattr(member, name)}
        return f"lists attributes that it lacks: {sorted(unreal)}" if unreal else None
    omitted = arguments.difference(listed, *(names_in(other, "Parameters") for other in others))
    if omitted or listed - arguments:
        return f"omits the arguments {sorted(omitted)} and invents {sorted(listed - arguments)}"
    # Without arguments, the summary line says what is returned.
    gives = arguments and not is_class and signature.return_annotation not in (None, "None")
    if gives and not any(names_in(text, "(?:Returns|Yields)") for text in (own, *others)):
        return "has no Returns section"
    return None


def test_public_docstrings_name_the_real_arguments():
    faults = [f"{name} {fault}" for name, own in public_members().items() if (fault := fault_in_docstring(*own))]
    assert not faults, "\n".join(faults)


def test_a_wrong_parameters_section_is_noticed():
    def limit(level, *, seed) -> None:
        """Print a limit.

        Parameters
        ----------
        level, prior : float
            Two: of them.
        """

    assert fault_in_docstring(limit) == "omits the arguments ['seed'] and invents ['prior']"

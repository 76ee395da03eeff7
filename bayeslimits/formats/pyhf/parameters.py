"""The parameters of a pyhf workspace: pyhf's defaults for each modifier, and a measurement's overrides."""

import math
from dataclasses import dataclass, field
from typing import Any

from bayeslimits._core.checks import ordered, total
from bayeslimits.errors import InputError
from bayeslimits.formats.text.json_tree import listed, numbers
from bayeslimits.models.constraints import Constraint, Fixed, Free, Normal, Sideband

_PER_BIN = ("shapefactor", "shapesys", "staterror")
_GAMMA = {"inits": 1.0, "bounds": [1e-10, 10.0]}
_FREE = {"inits": 1.0, "bounds": [0.0, 10.0]}
_UNIT_GAUSSIAN = {"inits": 0.0, "bounds": [-5.0, 5.0], "auxdata": 0.0}
_SETTINGS: dict[str, dict[str, Any]] = {
    "normfactor": _FREE,
    "shapefactor": _FREE,
    "normsys": _UNIT_GAUSSIAN,
    "histosys": _UNIT_GAUSSIAN,
    "lumi": dict.fromkeys(["inits", "bounds", "auxdata", "sigmas"]),
    "shapesys": _GAMMA | {"auxdata": None, "factors": None},
    "staterror": _GAMMA | {"auxdata": 1.0, "sigmas": None},
}
"""The settings that each modifier takes. A setting that is None has no default, or one that depends on the bin."""
_NEGATIVE = "These negative yields keep their stated errors, which pyhf drops"
_EMPTY = "As in pyhf, these errors have no effect, since they are factors on a yield of zero; a histosys can state them"


@dataclass
class ParameterSet:
    """The parameters behind one modifier name, as they are met in the channels.

    For shapesys and staterror, `yields` holds the nominal events of each sample behind a parameter, and `errors`
    the error of their sum.
    """

    name: str
    kinds: list[str]
    size: int = 1
    yields: list[list[float]] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.kinds[0]

    def share_with(self, kind: str) -> None:
        if kind not in self.kinds:
            if {kind, self.kind} != {"normsys", "histosys"}:
                raise InputError(f"the name is also used for a {self.kind}; rename one of them")
            self.kinds.append(kind)

    def component(self, index: int) -> str:
        return f"{self.name}[{index}]" if self.kind in _PER_BIN else self.name

    def constraints(self, overrides: dict[str, Any]) -> dict[str, Constraint]:
        """Each parameter's constraint term as a prior, under a flat ur-prior."""
        given = {key: self._checked(key, value) for key, value in overrides.items() if key not in ("name", "fixed")}
        constraints = {}
        for index in range(self.size):
            defaults, fixed = self._defaults(index)
            settings = defaults | {key: values[index] for key, values in given.items()}
            if missing := [key for key, value in settings.items() if value is None]:
                raise InputError(f"the measurement must give its {', '.join(missing)} under config.parameters")
            if self.yields and not overrides.get("fixed") and "sigmas" not in given:
                self._refuse_cancelling(index, settings["bounds"][1])
            constraints[self.component(index)] = _constraint(settings, overrides.get("fixed", fixed))
        return constraints

    def _refuse_cancelling(self, index: int, largest_factor: float) -> None:
        yields, error = self.yields[index], self.errors[index]
        if min(yields) < 0 < max(yields) and largest_factor * abs(total(yields)) < error:
            raise InputError(
                f"the yields that share {self.component(index)} cancel to {total(yields):.3g}, so that no factor "
                f"within its bounds can carry their error of {error:.3g}; give the staterror of the negative "
                "samples a name of its own"
            )

    def notes(self) -> dict[str, list[str]]:
        """Each note about stated errors, with the parameters that it concerns."""
        found: dict[str, list[str]] = {}
        for index, (yields, error) in enumerate(zip(self.yields, self.errors, strict=True)):
            if error and (events := total(yields)) <= 0:
                found.setdefault(_NEGATIVE if events else _EMPTY, []).append(self.component(index))
        return found

    def _checked(self, key: str, values: Any) -> list[Any]:
        if key not in _SETTINGS[self.kind]:
            raise InputError(f"a {self.kind} takes no {key!r}; remove it from the measurement")
        if key == "bounds":
            return [numbers(pair, 2, "each pair of bounds") for pair in listed(values, self.size, key)]
        return numbers(values, self.size, key)

    def _defaults(self, index: int) -> tuple[dict[str, Any], bool]:
        """The settings of one parameter, and whether pyhf fixes it for want of a yield or an error."""
        settings = _SETTINGS[self.kind]
        if not self.yields:
            return settings, False
        # pyhf also fixes the factor of a negative yield, which drops its stated error.
        events, error = abs(total(self.yields[index])), self.errors[index]
        empty = not events or not error
        if self.kind == "staterror":
            return settings | {"sigmas": 1.0 if empty else error / events}, empty
        tau = 1.0 if empty else (events / error) * (events / error)
        return settings | {"auxdata": tau, "factors": tau}, empty

    def add_bins(self, size: int) -> int:
        """Give `size` more bins a parameter each, and return the index of the first."""
        start = len(self.yields)
        self.yields += [[] for _ in range(size)]
        self.errors += [0.0] * size
        self.size = len(self.yields)
        return start

    def add_sample(self, start: int, yields: list[float], errors: list[float]) -> None:
        for index, (events, error) in enumerate(zip(yields, errors, strict=True), start):
            self.yields[index].append(events)
            self.errors[index] = math.hypot(self.errors[index], error)


def _constraint(settings: dict[str, Any], fixed: bool) -> Constraint:
    start, (lower, upper) = settings["inits"], settings["bounds"]
    if fixed or lower == upper:
        return Fixed(start if fixed else lower)
    ordered(lower, upper, "the range in 'bounds'")
    if "factors" in settings:
        return Sideband(settings["auxdata"], settings["factors"], max(lower, 0.0), upper)
    if "auxdata" in settings:
        return Normal(settings["auxdata"], settings.get("sigmas", 1.0), lower, upper)
    return Free(min(max(start, lower), upper), lower, upper)

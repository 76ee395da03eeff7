"""Results as strict JSON, never rounded."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.likelihood_curve import STANDARD_RATIO

RATIOS = (0.5, STANDARD_RATIO, 0.01)
"""The values of R at which sensitivity bounds are listed, to show how steeply R falls."""


def plain(value: Any, *without: str) -> Any:
    """Turn dataclasses, arrays and tuples into JSON's own types, `without` some of a dataclass's fields.

    JSON has no infinity or NaN, so those become null.
    """
    if is_dataclass(value):
        names = (part.name for part in fields(value) if not part.name.startswith("_") and part.name not in without)
        return {"cl" if name == "level" else name: plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def sided(value: Any, parameter: Parameter, *without: str) -> dict[str, Any]:
    """Do as `plain` does, but name the limit and its error by their side, as in `upper_limit_error`."""
    side = f"{parameter.limit_side}_limit"
    names = {"limit": side, "error": f"{side}_error", "limit_error": f"{side}_error"}
    return {names.get(key, key): entry for key, entry in plain(value, *without).items()}


def dumps(content: Mapping[str, Any]) -> str:
    return json.dumps(plain(content), indent=1, allow_nan=False)


def model_json(model: Model) -> dict[str, Any]:
    """The keys with which every command's JSON begins."""
    parameter = model.parameter
    return {"parameter": parameter.name, "unit": parameter.unit, "model": model.describe(), "notes": model.notes}


def likelihood_json(likelihood: Likelihood) -> dict[str, Any]:
    bounds = {ratio: likelihood.sensitivity_bounds(ratio) for ratio in RATIOS}
    return model_json(likelihood.model) | {
        "engine": likelihood.engine,
        "seed": likelihood.seed,
        "diagnostics": dict(likelihood.diagnostics),
        "likelihood": {
            "kind": likelihood.kind,
            "sensitivity_bound": likelihood.sensitivity_bound(),
            "sensitivity_bounds": [{"ratio": ratio, "below": x[0], "above": x[1]} for ratio, x in bounds.items()],
        },
    }

"""Results as strict JSON, never rounded."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from bayeslimits.models.base import Model
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.summary import Summary
from bayeslimits.studies.outcome import Outcome

RATIOS = (0.5, 0.05, 0.01)


def plain(value: Any) -> Any:
    """Dataclasses, arrays and tuples as JSON's own types. JSON has no infinity or NaN, so those become null."""
    if is_dataclass(value):
        named = ((part.name, getattr(value, part.name)) for part in fields(value) if not part.name.startswith("_"))
        return {"cl" if name == "level" else name: plain(entry) for name, entry in named}
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    rows = [plain(row) for row in outcome.classical]
    for belief in outcome.beliefs:
        extras: dict[str, Any] = {} if belief.bayes_factor is None else {"bayes_factor": belief.bayes_factor}
        if outcome.likelihood.parameter.integer:
            extras["probabilities"] = probabilities(belief.posterior)
        for row in belief.rows:
            others = {variable.name: _summary_json(summary) for variable, summary in row.in_variables}
            rows.append(
                {"method": "bayes", **_summary_json(row.summary), "arviz": row.arviz, "variables": others} | extras
            )
    rows.sort(key=lambda row: outcome.methods.index(row["method"]))
    content = {"notes": outcome.notes, "goodness_of_fit": outcome.goodness, "results": rows}
    return likelihood_json(outcome.likelihood) | content


def _summary_json(summary: Summary) -> dict[str, Any]:
    return {key: value for key, value in plain(summary).items() if key != "notes"}


def probabilities(posterior: Posterior) -> dict[int, float]:
    """An integer parameter's probabilities, for all but a millionth at either end."""
    first, last = numerics_of(posterior).rough_quantile(np.array([1e-6, 1 - 1e-6]))
    values = np.arange(first, last + 1)
    return dict(zip(values.astype(int).tolist(), posterior.pdf(values).tolist(), strict=True))

"""A result's numbers and verdicts as plain text, for any medium."""

import math

from bayeslimits.errors import InputError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.base import Prior
from bayeslimits.priors.change_of_variable import find_variable
from bayeslimits.reporting.text.prose import Quantity
from bayeslimits.reporting.text.rounding import Direction, last_place, rounded, significant, with_uncertainty
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.results.summary import Summary
from bayeslimits.studies.goodness import GoodnessOfFit
from bayeslimits.studies.outcome import Outcome


def named(quantity: Quantity) -> str:
    return f"{quantity.name} [{quantity.unit}]" if quantity.unit else quantity.name


def prior_words(prior: Prior) -> str:
    return prior.name if prior.words == prior.name else f"{prior.name} ({prior.words})"


def prior_label(name: str, fitted: Parameter) -> str:
    """A prior's name with the quantity that it is a density in, as `flat in S`, for figures in another variable."""
    if name in ("jeffreys", "reference"):
        return name
    family, _, spelling = name.partition("@")
    try:
        return f"{family} in {find_variable(spelling, fitted.variables, fitted.name).name if spelling else fitted.name}"
    except InputError:
        return f"{name} (on {fitted.name})"


def range_text(parameter: Parameter) -> str:
    lower, upper = parameter.lower, parameter.upper
    if math.isinf(upper):
        return "unbounded" if math.isinf(lower) else f"at least {lower:.12g}"
    return f"at most {upper:.12g}" if math.isinf(lower) else f"from {lower:.12g} to {upper:.12g}"


def mean_and_sd(summary: Summary) -> tuple[str, str] | None:
    if summary.mean is None or summary.sd is None:
        return None
    return with_uncertainty(summary.mean, summary.sd, max(summary.errors.mean or 0.0, summary.errors.sd or 0.0))


def bound_text(likelihood: Likelihood, bound: float, direction: Direction = "nearest") -> str:
    """A sensitivity bound to two digits of its distance from the insensitive value, since it is only a rough mark."""
    insensitive = likelihood.parameter.insensitive_value
    distance = abs(bound - insensitive) if math.isfinite(insensitive) else likelihood.width
    return rounded(bound, last_place(min(distance, abs(bound) or distance), digits=2), direction)


def likelihood_line(likelihood: Likelihood, summary: Summary | None) -> str:
    """What D'Agostini recommends: the sensitivity bound for an open likelihood, mean and sd for a closed one."""
    parameter = likelihood.parameter
    unit = f" {'× ' * parameter.unit.startswith('1e')}{parameter.unit}" if parameter.unit else ""
    if likelihood.kind == "closed":
        if summary is None or not (moments := mean_and_sd(summary)):
            return "closed: the data rule out the insensitive value"
        mean, sd = moments
        peaks = ", over several peaks" * (len(summary.shortest_pieces or ()) > 1)
        return f"closed: {parameter.name} = {mean} ± {sd}{unit} (posterior mean and sd{peaks})"
    clauses = []
    for side, bound in zip(("below", "above"), likelihood.sensitivity_bounds(), strict=True):
        if bound is not None:
            others = "".join(
                f" ({variable.name} = {significant(float(variable.of(abs(bound))), 2)} {variable.unit}".rstrip() + ")"
                for variable in parameter.variables
            )
            clauses.append(f"{side} {parameter.name} = {bound_text(likelihood, bound)}{unit}{others}")
    if not clauses:
        return f"open, and R does not fall below {STANDARD_RATIO} within the parameter's range"
    return f"open: R < {STANDARD_RATIO} {' and '.join(clauses)}. This sensitivity bound needs no prior and has no level"


def engine_text(likelihood: Likelihood) -> str:
    return ": ".join(filter(None, [likelihood.engine, likelihood.diagnostics.describe()]))


def p_value_text(fit: GoodnessOfFit) -> str:
    """The p-value or, if no repeat deviated as much as the data, its 95% upper limit of 3 / draws."""
    return significant(fit.p_value, 2) if fit.p_value else significant(3 / fit.draws, 1, "up")


def checks_line(outcome: Outcome) -> str:
    lines = [f"engine {engine_text(outcome.likelihood)}; seed {outcome.likelihood.seed}"]
    if checks := [row.arviz for belief in outcome.beliefs for row in belief.rows]:
        worst, ess = max(check.deviation for check in checks), min(check.ess for check in checks)
        joint = all(len(belief.draws["posterior"].data_vars) > 1 for belief in outcome.beliefs)
        source = "the model" if joint else "the parameter alone"
        agreement = f"match the curve within {worst:.1f} Monte Carlo errors"
        lines.append(f"draws of {source} {agreement} (effective size {ess:.0f})")
    if fit := outcome.goodness:
        chance = f"{'=' if fit.p_value else '<'} {p_value_text(fit)}"
        lines.append(f"goodness of fit: posterior predictive p {chance}{', FAILED' * fit.is_poor}")
    return "\n".join(lines)

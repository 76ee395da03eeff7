"""The prior-free log-density of a PyMC model, taken from its graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pytensor.graph import graph_replace
from pytensor.tensor.random.op import RandomVariable

from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.program import Program
from bayeslimits.models import custom, signs
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Normal
from bayeslimits.models.counting import Counting
from bayeslimits.models.statement import Statement
from bayeslimits.models.variables import held, information
from bayeslimits.priors.pymc_forms import INTERPRETED, random_parents
from bayeslimits.values import Array

_ONE_PEAKED = frozenset(
    "bernoulli beta binomial exponential flat gamma half_flat halfnormal lognormal multinomial multivariate_normal "
    "negative_binomial normal poisson truncated_normal uniform".split()
)


@dataclass(frozen=True, eq=False)
class Block:
    """One nuisance variable. `value` stands for it in the graph; `natural` differs only if PyMC's transform is kept."""

    variable: Any
    value: Any
    natural: Any
    start: Array
    names: tuple[str, ...]


class Graph:
    """Programs take the parameter, then the named inputs, then the blocks."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._programs: dict[tuple[str, tuple[str, ...]], Program] = {}
        model = statement.model
        self._parameter = pt.dscalar()
        starts = custom.starting_values(model) if statement.foreign else {}
        self.blocks = [self._block(v, starts.get(v)) for v in model.free_RVs if v is not statement.parameter]
        self._values = {block.variable: block.natural for block in self.blocks}
        self._values |= {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        stand_in = pt.cast(self._parameter, statement.parameter.dtype)

        if all(isinstance(variable.owner.op, RandomVariable) for variable in self._values):
            # Skips PyMC's derivation of densities, which takes longer than most fits.
            terms = [pm.logp(variable, value, warn_rvs=False) for variable, value in self._values.items()]
        else:
            terms = list(conditional_logp(self._values | {statement.parameter: stand_in}).values())[:-1]
        for block in self.blocks:
            if block.natural is not block.value:
                transform = model.rvs_to_transforms[block.variable]
                terms.append(transform.log_jac_det(block.value, *block.variable.owner.inputs))
        self._values[statement.parameter] = stand_in
        self._terms = terms
        self._inputs = dict(statement.inputs)
        if "observed" in self._inputs:
            self._inputs["weights"] = held(self._inputs["observed"].get_value())
        log_density = pt.add(*(term.sum() for term in terms + model.potentials))
        guide = log_density if statement.barrier is None else log_density + statement.barrier
        self._log_density, self._guide = self._of_values([log_density, guide])

    def _block(self, variable: Any, start: Array | None) -> Block:
        if start is None:
            names = self.statement.names[variable]
            value = pt.tensor(shape=(len(names),))
            return Block(variable, value, value, np.ones(len(names)), names)
        transform = self.statement.model.rvs_to_transforms[variable]
        simple = type(transform).__name__ in ("NoneType", "LogTransform", "LogOddsTransform")
        if not simple and (type(transform).__name__ != "Interval" or random_parents(variable)):
            inputs = variable.owner.inputs
            start = transform.forward(pt.constant(start), *inputs).eval(mode=INTERPRETED)
            value = pt.tensor(shape=start.shape)
            natural = transform.backward(value, *inputs)
        else:
            value = natural = pt.tensor(shape=start.shape)
        names = tuple(f"{variable.name}{list(index) or ''}" for index in np.ndindex(start.shape))
        return Block(variable, value, natural, start, names)

    def _of_values(self, expressions: Sequence[Any]) -> list[Any]:
        """With every random variable replaced by the value that stands for it."""
        if not self.statement.foreign:
            return graph_replace(list(expressions), self._values, strict=False)
        # A kept transform may itself depend on random variables.
        replaced = pm.pytensorf.replace_vars_in_graphs(expressions, dict(self._values))
        return pm.pytensorf.rewrite_pregrad(replaced)

    def shapes(self, model: Model) -> list[list[Constraint]]:
        """For each block, constraints that resemble its prior."""
        if isinstance(model, Counting):
            by_name = signs.rough_shapes(model)
            return [[by_name[name] for name in block.names] for block in self.blocks]
        transforms = self.statement.model.rvs_to_transforms
        return [
            custom.rough_shapes(block.variable, transforms[block.variable], block.start)
            if block.natural is block.value
            else [Normal(float(centre), 1.0) for centre in block.start.ravel()]
            for block in self.blocks
        ]

    def program(self, purpose: str, inputs: tuple[str, ...]) -> Program:
        if (purpose, inputs) not in self._programs:
            shared = [self._inputs[name] for name in inputs]
            examples = {self._parameter: np.ones(())} | {variable: variable.get_value() for variable in shared}
            examples |= {block.value: block.start for block in self.blocks}
            guard = self.statement.foreign and purpose in ("gradient", "force")
            self._programs[purpose, inputs] = Program(examples, self._outputs(purpose), guard_slopes=guard)
        return self._programs[purpose, inputs]

    def _outputs(self, purpose: str) -> list[Any]:
        match purpose:
            case "log":
                return [self._log_density]
            case "guide":
                return [self._guide]
            case "gradient":
                return [self._guide, *self._gradient(self._guide, [])]
            case "force":
                return [self._log_density, *self._gradient(self._log_density, [self._parameter])]
            case "expected" | "allowed":
                return self._of_values([getattr(self.statement, purpose)])
            case "terms":
                # Of a counting model: one term for each count, and then for each nuisance.
                own = {potential.name: potential for potential in self.statement.model.potentials}
                priors = (
                    term + own.get(f"{b.variable.name}_constraint", 0)
                    for b, term in zip(self.blocks, self._terms, strict=False)
                )
                return self._of_values([self._terms[-1], pt.concatenate(list(priors))])
            case "weighted":
                counts, priors = self._outputs("terms")
                return self._gradient((self._inputs["weights"] * counts).sum() + priors.sum(), [self._parameter])
            case "levels":
                # Logarithmic in the expected counts where they are large, and defined where they are negative.
                levels = pt.arcsinh(*self._outputs("expected"))
                return [levels, *self._gradient((self._inputs["weights"] * levels).sum(), [self._parameter])]
            case "means":
                return self._of_values(self._means())
            case "priors":
                return [self._log_priors()]
            case "natural":
                return self._of_values([block.natural for block in self.blocks])
        if self.statement.fisher is None:
            raise NotApplicableError(
                "the Fisher information is known only for Poisson, normal and binomial data without potentials; "
                "give the prior as a log-density instead"
            )
        pairs = [self._of_values([pt.as_tensor(term) for term in pair]) for pair in self.statement.fisher]
        return [information(pairs, self._parameter, {})]

    def _means(self) -> list[Any]:
        """What has to turn round for the density to get a second peak.

        A distribution with one peak in its arguments contributes those, and any other its log-density.
        """
        if self.statement.expected is not None:
            return [self.statement.expected]
        means = list(self.statement.model.potentials)
        for variable, term in zip(self._values, self._terms, strict=False):
            if variable is not self.statement.parameter:
                op = variable.owner.op
                means += op.dist_params(variable.owner) if getattr(op, "name", "") in _ONE_PEAKED else [term]
        return [pt.as_tensor(mean) for mean in means]

    def _log_priors(self) -> Any:
        """The density without the data. A user's potentials count as data."""
        model = self.statement.model
        terms = [*self._terms[: len(self.blocks)], *self._terms[len(self.blocks) + len(model.observed_RVs) :]]
        own = {f"{block.variable.name}_constraint" for block in self.blocks if not self.statement.foreign}
        terms += [potential for potential in model.potentials if potential.name in own]
        return self._of_values([pt.add(pt.zeros(()), *(term.sum() for term in terms))])[0]

    def _gradient(self, of: Any, also: list[Any]) -> list[Any]:
        try:
            return pytensor.grad(of, [block.value for block in self.blocks] + also, disconnected_inputs="ignore")
        except (NotImplementedError, pytensor.gradient.NullTypeGradError) as error:
            raise InputError(f"the model has no gradient in its nuisances, which the engines need: {error}") from None


def graph_of(model: Model) -> Graph:
    """Counting models that differ only in their counts share one graph."""
    if isinstance(model, Counting):
        model.require_counts()
        return _shared_graph(replace(model.with_observed([0.0] * len(model.bins)), priors=(), levels=(), notes=()))
    return Graph(model.likelihood_statement())


@lru_cache(maxsize=8)
def _shared_graph(model: Counting) -> Graph:
    return Graph(model.likelihood_statement())

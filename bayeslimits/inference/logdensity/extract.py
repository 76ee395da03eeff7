"""The prior-free log-density of a PyMC model, taken from its graph.

It is log p(data | parameter, nuisances) + log p(nuisances): every term of the model except the parameter's own prior.
The nuisances come in blocks, one for each PyMC variable.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayeslimits._core.checks import Array
from bayeslimits._core.pymc_compat import distribution_of, random_parents, rewrite_pregrad, set_transform
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.bin_integrals import Laws
from bayeslimits.inference.logdensity.gradients import gradient
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.logdensity.user_model.blocks import Block, OwnBlocks, log_densities, with_values
from bayeslimits.inference.logdensity.user_model.toy_model import resized
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Gamma, Normal
from bayeslimits.models.pymc.centred_forms import PartlyCentred
from bayeslimits.models.pymc.counting import source_of
from bayeslimits.models.pymc.standard_forms import NormalScore
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import held, information, known_fisher, log_constraint

_ONE_PEAKED = (
    pm.Beta, pm.Exponential, pm.Flat, pm.Gamma, pm.HalfFlat, pm.HalfNormal, pm.LogNormal, pm.MvNormal, pm.Normal,
    pm.TruncatedNormal, pm.Uniform,
)  # fmt: skip
"""The distributions that add no second peak to the posterior, as long as their arguments are fixed."""


class Graph:
    """Compiles each `Output` on first use. A program takes the parameter, then the named inputs, then the blocks."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._programs: dict[tuple[Output, tuple[str, ...]], Program] = {}
        self._expressions: dict[Output, list[Any]] = {}
        self._examples: dict[Any, Array] = {}
        self._by_shapes: dict[tuple[tuple[int, ...], ...], dict[Any, Program]] = {}
        model = statement.model
        self._parameter = pt.dscalar(statement.parameter.name)
        stand_in = pt.cast(self._parameter, statement.parameter.dtype)
        self._own = OwnBlocks(statement, self._parameter) if statement.foreign else None
        if own := self._own:
            self.blocks, terms = own.blocks, own.terms
            self.statement = statement = replace(statement, barrier=own.barrier())
        else:
            self.blocks = [self._block(variable) for variable in model.free_RVs if variable is not statement.parameter]
        self._values = {block.variable: block.natural for block in self.blocks}
        self._values |= {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        if not statement.foreign:
            terms = log_densities(self._values, statement.parameter, stand_in)
        self._values[statement.parameter] = stand_in
        self._terms = terms
        self._inputs = dict(statement.inputs)
        self.sources = {v.name: source for v in model.free_RVs if statement.foreign and (source := source_of(v))}
        """The vectors in a user's model that a counting model made. `Output.INFORMATION` takes them as inputs."""
        self._inputs |= {name: held(np.ones(len(names))) for name, (_, names) in self.sources.items()}
        if "observed" in self._inputs:
            self._inputs["weights"] = held(self._inputs["observed"].get_value())
        log_density = pt.add(*(term.sum() for term in terms + model.potentials))
        guide = log_density if statement.barrier is None else log_density + statement.barrier
        self._log_density, self._guide = self._of_values([log_density, guide])

    def _block(self, variable: Any) -> Block:
        names = self.statement.names[variable]
        value = pt.tensor(shape=(len(names),))
        return Block(variable, value, value, np.ones(len(names)), names)

    def _of_values(self, expressions: Sequence[Any]) -> list[Any]:
        """With every random variable replaced by the value that stands for it."""
        if not self.statement.foreign:
            return graph_replace(list(expressions), self._values, strict=False)
        return rewrite_pregrad(with_values(list(expressions), self._values))

    def shapes(self, model: Model) -> list[list[Constraint]]:
        """For each block, constraints that resemble its prior."""
        if not self.statement.foreign:
            by_name = model.rough_shapes()
            return [[by_name[name] for name in block.names] for block in self.blocks]
        return [block.shapes for block in self.blocks]

    def impose_transforms(self, model: pm.Model) -> None:
        """Give a copy of a user's model the transforms that the blocks have, so that a sampler moves their values."""
        for block in self.blocks:
            if block.transform is not None:
                set_transform(model, model[block.variable.name], block.transform)

    def program(self, output: Output, inputs: tuple[str, ...]) -> Program:
        if (output, inputs) not in self._programs:
            shared = [self._inputs[name] for name in inputs]
            examples = {self._parameter: np.ones(())} | {variable: variable.get_value() for variable in shared}
            examples |= self._examples | {block.value: block.start for block in self.blocks}
            guarded = 1 if self.statement.foreign and output in (Output.GRADIENT, Output.FORCE) else None
            expressions = self._expressions_of(output)
            with resized() if self._examples else nullcontext():
                self._programs[output, inputs] = Program(examples, expressions, guarded_from=guarded)
        return self._programs[output, inputs]

    def sized(self, data: Mapping[str, Array]) -> "Graph":
        """The same graph for inputs of these shapes. A program serves only one shape."""
        other = copy.copy(self)
        other._examples = {self._inputs[name]: values for name, values in data.items()}
        other._programs = self._by_shapes.setdefault(tuple(values.shape for values in data.values()), {})
        return other

    def _expressions_of(self, output: Output) -> list[Any]:
        if output not in self._expressions:
            self._expressions[output] = self._outputs(output)
        return self._expressions[output]

    def _outputs(self, output: Output) -> list[Any]:
        match output:
            case Output.LOG:
                return [self._log_density]
            case Output.GUIDE:
                return [self._guide]
            case Output.GRADIENT if self.statement.barrier is None:
                return self._expressions_of(Output.FORCE)[:-1]
            case Output.GRADIENT:
                return [self._guide, *self._gradient(self._guide, [])]
            case Output.FORCE:
                return [self._log_density, *self._gradient(self._log_density, [self._parameter])]
            case Output.BARRIER:
                (barrier,) = self._of_values([self.statement.barrier])
                return [barrier, *self._gradient(barrier, [self._parameter])]
            case Output.EXPECTED | Output.ALLOWED:
                return self._of_values([getattr(self.statement, output)])
            case Output.TERMS:
                own = {potential.name: potential for potential in self.statement.model.potentials}
                priors = (
                    term + own.get(f"{b.variable.name}_constraint", 0)
                    for b, term in zip(self.blocks, self._terms, strict=False)
                )
                return self._of_values([self._terms[-1], pt.concatenate(list(priors))])
            case Output.WEIGHTED:
                counts, priors = self._outputs(Output.TERMS)
                return self._gradient((self._inputs["weights"] * counts).sum() + priors.sum(), [self._parameter])
            case Output.LEVELS:
                # Logarithmic in the expected counts where they are large, and defined where they are negative.
                levels = pt.arcsinh(*self._outputs(Output.EXPECTED))
                return [levels, *self._gradient((self._inputs["weights"] * levels).sum(), [self._parameter])]
            case Output.MEANS:
                return self._of_values(self._means())
            case Output.PRIORS:
                return [self._log_priors()]
            case Output.NATURAL:
                return self._of_values([block.natural for block in self.blocks])
            case Output.INFORMATION:
                return [self._information()]

    @cached_property
    def shared_programs(self) -> tuple[Program, Program]:
        """For a model with `own_errors`, all that does not depend on those: without its slopes, and with them.

        The first output is one vector of each bin's offset, each own nuisance's slope, the rest of the log-density and
        the barrier. The others are the slopes of a weighted sum of those, in each shared block and in the parameter.
        The inputs are the parameter, the counts, the weights and the shared blocks.
        """
        statement, own = self.statement, self.statement.own_errors
        assert own is not None
        blocks = self.blocks[: -len(own.variables)]
        left_out = {f"{variable.name}_constraint" for variable in own.variables}
        terms = self._terms[: len(blocks)] + [p for p in statement.model.potentials if p.name not in left_out]
        rest = pt.add(pt.zeros(()), *(term.sum() for term in terms))
        barrier = pt.zeros(())
        if statement.barrier is not None:
            stated = source_of(own.variables[0])[0].constraints  # type: ignore[index]
            nominal = {
                v: pt.constant(np.array([stated[n].nominal for n in statement.names[v]], dtype=float))
                for v in own.variables
            }
            barrier = graph_replace(statement.barrier, nominal, strict=False)
        (parts,) = self._of_values([pt.concatenate([own.offsets, own.slopes, pt.stack([rest, barrier])])])
        weights, counts = pt.dvector(), self._inputs["observed"]
        examples = {self._parameter: np.ones(()), counts: counts.get_value()}
        examples |= {weights: np.ones(len(own.floors) + len(own.bins) + 2)} | {b.value: b.start for b in blocks}
        slopes = gradient((weights * parts).sum(), [*(block.value for block in blocks), self._parameter])
        return Program(examples, [parts]), Program(examples, [parts, *slopes])

    @cached_property
    def laws(self) -> Laws:
        """For a model with `own_errors`, its terms for a single count and for a single prior."""
        assert self.statement.own_errors is not None

        def elementwise(term: Callable[..., Any], arguments: int) -> Callable[..., Array]:
            inputs = [pt.dscalar() for _ in range(arguments)]
            program = Program(dict.fromkeys(inputs, np.ones(())), [term(*inputs)])
            return lambda *arrays: program(*arrays)[0].reshape(np.broadcast(*arrays).shape)

        kinds: dict[bool, Constraint] = {False: Normal(0, 1), True: Gamma(1, 1)}
        priors = {is_gamma: elementwise(partial(log_constraint, [kind]), 3) for is_gamma, kind in kinds.items()}
        return Laws(elementwise(self.statement.own_errors.log_count, 2), priors)

    def _information(self) -> Any:
        pairs = [[pt.as_tensor(term) for term in pair] for pair in known_fisher(self.statement.fisher)]
        if self._own:
            given = {self.statement.model[name]: self._inputs[name] for name in self.sources}
            values = self._values | self._own.nominal() | given
            pairs = [with_values(pair, values) for pair in pairs]
        return information([self._of_values(pair) for pair in pairs], self._parameter, {})

    def _means(self) -> list[Any]:
        """What has to turn round for the density to get a second peak, in about standard deviations.

        That is the mean of a Poisson or normal variable, and the log-density of any other.
        """
        if self.statement.means is not None:
            return self.statement.means()
        if self.statement.expected is not None:
            return [_in_deviations(self.statement.expected)]
        means, forms = list(self.statement.model.potentials), {block.variable: block.transform for block in self.blocks}
        for (variable, value), term in zip(self._values.items(), self._terms, strict=False):
            kind = distribution_of(variable.owner.op)
            if variable is self.statement.parameter or _has_one_peak(variable):
                continue
            if isinstance(form := forms.get(variable), PartlyCentred):
                means += form.means(*variable.owner.inputs)
            elif isinstance(form, NormalScore):
                continue
            elif kind is pm.Poisson:
                means.append(_in_deviations(*variable.owner.op.dist_params(variable.owner)))
            elif kind is pm.Normal:
                mean, sd = variable.owner.op.dist_params(variable.owner)
                means += [(value - mean) / sd, pt.log(sd)]
            else:
                means.append(term)
        return means

    @cached_property
    def odd_priors(self) -> frozenset[str]:
        """The nuisances whose priors may have several peaks."""
        odd = (block for block in self.blocks if self.statement.foreign and not _has_one_peak(block.variable))
        return frozenset(name for block in odd for name in block.names)

    def _log_priors(self) -> Any:
        """The density without the data. A user's potentials count as data."""
        model = self.statement.model
        terms = self._terms[: len(self.blocks)]
        own = {f"{block.variable.name}_constraint" for block in self.blocks if not self.statement.foreign}
        terms += [potential for potential in model.potentials if potential.name in own]
        return self._of_values([pt.add(pt.zeros(()), *(term.sum() for term in terms))])[0]

    def _gradient(self, of: Any, also: list[Any]) -> list[Any]:
        return gradient(of, [block.value for block in self.blocks] + also)


def _has_one_peak(variable: Any) -> bool:
    return distribution_of(variable.owner.op) in _ONE_PEAKED and not random_parents(variable)


def _in_deviations(mean: Any) -> Any:
    """A Poisson mean on the scale on which its standard deviation is one."""
    return 2 * pt.sign(mean) * pt.sqrt(pt.abs(mean))


def graph_of(model: Model) -> Graph:
    """Models that differ only in their counts share one graph."""
    if model.bins:
        model.require_counts()
        return _shared_graph(replace(model.with_observed([0.0] * len(model.bins)), priors=(), levels=(), notes=()))
    if data := model.graph_inputs():
        return _graph_of_toys(model.likelihood_statement()).sized(data)
    return Graph(model.likelihood_statement())


_graph_of_toys = lru_cache(maxsize=2)(Graph)


@lru_cache(maxsize=8)
def _shared_graph(model: Model) -> Graph:
    return Graph(model.likelihood_statement())

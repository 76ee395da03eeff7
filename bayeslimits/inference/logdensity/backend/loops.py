"""`pytensor.scan` on arrays with two trailing batch axes: each turn of the loop serves the whole batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslimits.inference.logdensity.backend.steps import batch_of, core, for_all, outputs_of, refusal


def loop_form(node: Any, values: list[Any], constant: list[bool], program_of: Callable[..., Any]) -> list[Any]:
    """`program_of` makes the program of the loop's body, from examples of its inputs and from its outputs."""
    op, info = node.op, node.op.info
    if info.as_while or not constant[0]:
        raise refusal(node, "runs for a number of steps that is not fixed; give it a constant n_steps")
    # Each state is a buffer over the steps, of which a turn reads some places and writes others.
    reads = [[tap - min(0, *taps) for tap in taps] for taps in info.tap_array]
    writes = [*info.normalized_mit_mot_out_slices, *([-min(taps)] for taps in info.tap_array[info.n_mit_mot :])]
    ends = np.cumsum([1, info.n_seqs, len(reads), info.n_untraced_sit_sot, info.n_nit_sot])
    turns = values[0].item()

    def parts(operands: Any) -> list[list[Any]]:
        """The sequences, the states, the values carried on, the lengths of the plain outputs, and the rest."""
        return [list(operands[start:end]) for start, end in zip(ends, [*ends[1:], None], strict=True)]

    def arguments(turn: int, sequences: Any, states: Any, carried: Any, rest: Any) -> list[Any]:
        read = (state[turn + place] for state, places in zip(states, reads, strict=True) for place in places)
        return [*(sequence[turn] for sequence in sequences), *read, *carried, *rest]

    sequences, states, carried, _, rest = parts(values)
    first = zip(op.inner_inputs, arguments(0, sequences, states, carried, rest), strict=True)
    body = program_of({variable: core(variable, value) for variable, value in first}, op.inner_outputs)

    def run(*operands: Any) -> list[Any]:
        batch = batch_of(*operands)
        sequences, states, carried, _, rest = parts(operands)
        states = [for_all(batch, state).copy() for state in states]
        plain: list[list[Any]] = [[] for _ in range(info.n_nit_sot)]
        for turn in range(turns):
            results = iter(body(*arguments(turn, sequences, states, carried, rest)))
            # A result may be a view of a place that this turn overwrites.
            written = [
                (state, place, next(results).copy()) for state, own in zip(states, writes, strict=True) for place in own
            ]
            for output in plain:
                output.append(for_all(batch, next(results)).copy())
            carried = [result.copy() for result in results]
            for state, place, result in written:
                state[turn + place] = result
        return [*states, *map(np.stack, plain), *carried]

    if any(len(state) < turns + max(own) for state, own in zip(states, writes, strict=True)):
        raise refusal(node, "keeps too few of its steps; leave truncate_gradient at its default")
    return outputs_of(run, range(len(values)), len(node.outputs), max(1, body.work))

"""Coverage from seeded toys, in chunks of which only the totals are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.progress import counted
from bayeslimits.errors import InputError
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.parallel.tasks import completed
from bayeslimits.validation.coverage_study.rule import Rule, holds, lengths

_IN_A_BATCH, _WITHOUT_FITS, _WITH_FULL_FITS = 4000, 20_000, 25
"""The toys in a chunk. A batch repays its set-up at a few thousand, a rule without fits needs chunks only to bound
the memory, and slow full fits come in small chunks so that all workers get some.
"""
_COUNTS_IN_A_CHUNK, _MOST_CHUNKS = 10**7, 100_000
"""These bound the memory. So many chunks already take hours."""


@dataclass(frozen=True)
class Simulation:
    """How toys are made and read. `average` is as in `coverage`, and `in_batches` is False if each takes a full fit."""

    rule: Rule
    average: bool
    in_batches: bool
    seed: int

    def totals(self, true: Array, toys: int, workers: Any, progress: Callable[[str], None]) -> Array:
        """For each true value: the toys that cover, those without an interval, and the others' summed lengths."""
        size = _WITHOUT_FITS if not self.rule.needs_fits else _IN_A_BATCH if self.in_batches else _WITH_FULL_FITS
        size = min(size, _COUNTS_IN_A_CHUNK // max(simulator_of(self.rule.model).length(true.max()), 1))
        if toys > (most := size * (_MOST_CHUNKS // len(true))):
            raise InputError(
                f"this study can take at most {most:,} toys for each of its {len(true)} true values, not {toys:,}; "
                "ask for fewer toys or fewer values"
            )
        chunks = -(-toys // size)
        tasks = [
            (value, point, chunk, (toys + chunk) // chunks)
            for point, value in enumerate(true.tolist())
            for chunk in range(chunks)
        ]
        # Each chunk has its own row, so that not even the rounding depends on the order in which they finish.
        sums = np.zeros((len(tasks), 3))
        results = completed(self._chunk, tasks, workers, progress=progress)
        for index, found in counted(results, len(tasks), f"batches of toys for {self.rule.name}", progress):
            sums[index] = found
        return sums.reshape(len(true), chunks, 3).sum(axis=1).T

    def _chunk(self, task: tuple[float, int, int, int]) -> tuple[float, float, float]:
        value, point, chunk, number = task
        rng, model = np.random.default_rng([self.seed, point, chunk]), self.rule.model
        regions = self.rule.regions(simulator_of(model).toys(value, number, rng, from_priors=self.average), rng)
        each = lengths(regions, model.parameter.lower, model.parameter.upper)
        return float(holds(regions, np.array([value])).sum()), float(np.isnan(each).sum()), float(np.nansum(each))

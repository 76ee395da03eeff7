"""Coverage from seeded toys, in chunks of which only the totals are kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.classical.setups import Data
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.measurements import Gaussian
from bayeslimits.parallel.tasks import completed
from bayeslimits.validation.coverage_study.rule import Rule, holds, lengths

# A batch repays its set-up at a few thousand toys. Rules without fits only need chunks to bound the memory.
_IN_A_BATCH, _WITHOUT_FITS, _WITH_FULL_FITS = 4000, 20_000, 25


@dataclass(frozen=True, eq=False)
class Totals:
    """For each true value: the toys that cover, those without an interval, and the sum of the others' lengths."""

    covered: Array
    missing: Array
    length: Array


@dataclass(frozen=True)
class Simulation:
    """`in_batches` is False where every toy takes a full fit."""

    rule: Rule
    average: bool
    in_batches: bool
    seed: int

    def totals(self, true: Array, toys: int, workers: Any, progress: Callable[[str], None]) -> Totals:
        size = _WITHOUT_FITS if not self.rule.needs_fits else _IN_A_BATCH if self.in_batches else _WITH_FULL_FITS
        chunks = -(-toys // size)
        tasks = [
            (value, point, chunk, (toys + chunk) // chunks)
            for point, value in enumerate(true.tolist())
            for chunk in range(chunks)
        ]
        # Each chunk has its own row, so that not even the rounding depends on the order in which they finish.
        sums = np.zeros((len(tasks), 3))
        for done, (index, found) in enumerate(completed(self._chunk, tasks, workers, progress=progress), 1):
            sums[index] = found
            if len(tasks) >= 10 and 10 * done // len(tasks) > 10 * (done - 1) // len(tasks):
                progress(f"coverage of {self.rule.name}: {done / len(tasks):.0%} of {toys * len(true)} toys")
        return Totals(*sums.reshape(len(true), chunks, 3).sum(axis=1).T)

    def _chunk(self, task: tuple[float, int, int, int]) -> tuple[float, float, float]:
        value, point, chunk, number = task
        rng, model = np.random.default_rng([self.seed, point, chunk]), self.rule.model
        data: Data
        if isinstance(model, Gaussian):
            data = rng.normal(value, model.sigma, number)
        else:
            data = CountingSimulator(model).toys(value, number, rng, from_priors=self.average)
        regions = self.rule.regions(data, rng)
        each = lengths(regions, model.parameter.lower, model.parameter.upper)
        return float(holds(regions, np.array([value])).sum()), float(np.isnan(each).sum()), float(np.nansum(each))

"""Observed and expected limits over many signal points."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bayeslimits._core import checks
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED, ENGINES, SCAN_METHODS
from bayeslimits._core.messages import ADVICE, require_known, some
from bayeslimits._core.progress import Step
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.formats import Point
from bayeslimits.formats.text.input_file import FilePath
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.tasks import check_workers, completed
from bayeslimits.studies.expected.limits import check_toys
from bayeslimits.studies.scans.inputs import Names, points_of, sound_models
from bayeslimits.studies.scans.point import Choices, Settings, crashed, failure, limits_at
from bayeslimits.studies.scans.point_limits import PointLimits, ScanPoint
from bayeslimits.studies.scans.result import Scan
from bayeslimits.studies.scans.store import Store, key_of

_WEAK_RATIO = 0.5
"""Where R at the threshold is above this, the data have hardly spoken against it."""


@dataclass(frozen=True)
class _Outline:
    """What is kept of a point's model, since a long scan's models may not fit in memory together."""

    parameter: Parameter
    prior: str
    level: float
    support: tuple[float, float]
    title: str
    notes: tuple[str, ...]
    key: str | None


def scan(
    points: Any,
    *,
    axes: Names = None,
    units: Names = None,
    patchset: FilePath | None = None,
    poi: str | Parameter | None = None,
    measurement: str | None = None,
    patch: FilePath | Sequence[FilePath] | None = None,
    mass: float | Sequence[float] | None = None,
    keywords: Mapping[str, str] | None = None,
    method: str | Sequence[str] = "bayes",
    prior: Any = None,
    level: float | str | None = None,
    parameter_range: tuple[float, float] | None = None,
    threshold: float = 1.0,
    expected: bool = True,
    toys: int | None = None,
    asimov: bool = False,
    blind: bool = False,
    assume: Mapping[str, float] | None = None,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    store: str | Path | None = None,
    workers: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Scan:
    """Compute observed and expected limits at many signal points, and find where they exclude the signal.

    A point that fails is listed in `Scan.failed`. Only a scan without any limit raises an error.

    Parameters
    ----------
    points : path, list of paths or of Point, or mapping
        An analysis file with a `scan`, several files, a workspace with a `patchset`, a datacard with several
        masses, the points from `load_points`, or a mapping from coordinates to models.
    axes, units : str or sequence of str, optional
        The names and units of a mapping's coordinates.
    patchset, poi, measurement, patch, mass, keywords
        As in `load_points`.
    method : str or sequence of str
        `bayes`, `asymptotic-cls`, or both. With both, the CLs limits are in `Scan.beside`.
    prior : str or Prior, optional
        The default is the models' first.
    level : float or str, optional
        The credibility. The default is the models' first, or 95% if they state none.
    parameter_range : tuple of float, optional
        The parameter's range, in place of the models' own.
    threshold : float
        A point is excluded where its limit rules out this value of the parameter.
    expected : bool
        Whether to compute expected limits.
    toys, asimov, assume
        As in `expected_limits`.
    blind : bool
        Compute only expected limits, and leave unread every channel that has signal at any point.
    engine, rtol, seed
        As in `fit`. Every point uses the same seed.
    store : str or Path, optional
        A folder that keeps each point as it finishes. A stored point is not computed again while nothing changes.
    workers : int, str, distributed.Client or Executor, optional
        A number of processes, a Dask scheduler's address, or a pool. By default, long work takes all cores.
    progress : callable, optional
        Called with a line of text as the work advances.

    Returns
    -------
    Scan
        The limits at each point.

    Examples
    --------
    >>> from bayeslimits import Poisson
    >>> models = {mass: Poisson(observed=0, sensitivity=events) for mass, events in [(100, 6.0), (200, 1.5)]}
    >>> round(scan(models, axes="mass", expected=False).excluded().ranges[0].upper)
    150
    """
    if not expected and (blind or asimov or assume or toys is not None):
        raise InputError("blind, toys, asimov and assume are for expected limits, which were turned off")
    methods = _methods(method)
    if "bayes" not in methods and (prior is not None or toys is not None or (assume and not blind)):
        raise InputError("a prior, toys and assumed factors apply only to the method bayes, which was not asked for")
    require_known("engine", engine, ENGINES)
    check_workers(workers)
    check_toys(toys)
    checks.positive(threshold, "the threshold")
    rtol, seed = checks.positive(rtol, "rtol"), checks.check_seed(seed)
    choices = Choices(prior, None if level is None else checks.level(level), _range(parameter_range))
    reading = {"patchset": patchset, "patch": patch, "measurement": measurement, "mass": mass, "keywords": keywords}
    listed = points_of(points, axes, units, blind, poi=poi, **reading)
    if blind := blind or (expected and all(model.is_blind for model in sound_models(listed))):
        choices = replace(choices, hidden=_signal_regions(listed))
    assumed = tuple((assume or {}).items())
    settings = Settings(not blind, expected, toys, asimov, engine, rtol, seed, version("bayeslimits"), assumed)
    results = []
    for name in methods:
        run = _Run(listed, choices, replace(settings, method=name), progress or (lambda _: None))
        run.compute(None if store is None else Store(store), workers)
        results.append(run.result(threshold))
    return replace(results[0], beside=results[1]) if results[1:] else results[0]


def _methods(asked: str | Sequence[str]) -> list[str]:
    """In the order of `SCAN_METHODS`."""
    for name in (names := checks.listed(asked) or [""]):
        require_known("method for a scan", name, [*SCAN_METHODS, "all"])
    return [name for name in SCAN_METHODS if name in names or "all" in names]


def _range(ends: Any) -> tuple[float, float] | None:
    if ends is None:
        return None
    if len(checks.listed(ends)) != 2:
        raise InputError(f"the parameter's range needs two ends, not {ends!r}")
    return checks.ordered(ends[0], ends[1], "the parameter's range")


def _signal_regions(points: Sequence[Point]) -> frozenset[str]:
    """A channel with signal at any point stays unread at all of them."""
    return frozenset(model.bins[position].name for model in sound_models(points) for position in model.signal_bins)


class _Run:
    def __init__(
        self, points: list[Point], choices: Choices, settings: Settings, progress: Callable[[str], None]
    ) -> None:
        self._points, self._choices, self._settings, self._progress = points, choices, settings, progress
        self._outlines: dict[Point, _Outline] = {}
        self._limits: dict[Point, PointLimits] = {}
        for point in points:
            try:
                self._outlines[point] = self._outline(point)
            except Exception as error:
                self._limits[point] = failure(error)
        self._require_alike()

    def _outline(self, point: Point) -> _Outline:
        model = self._choices.model_at(point)
        parameter, prior = model.parameter, model.prior()
        support = max(parameter.lower, prior.support[0]), min(parameter.upper, prior.support[1])
        support = support if self._settings.method == "bayes" else (parameter.lower, parameter.upper)
        key = key_of(model, self._settings)
        return _Outline(parameter, prior.name, model.levels[0], support, model.title, model.notes, key)

    def _require_alike(self) -> None:
        """Limits on different quantities, or of different meaning, must not be drawn as one line."""
        traits: dict[str, Callable[[_Outline], object]] = {
            "parameter": lambda outline: outline.parameter.name,
            "unit": lambda outline: outline.parameter.unit,
            "side of the limit": lambda outline: outline.parameter.limit_side,
            "prior": lambda outline: outline.prior,
            "level": lambda outline: outline.level,
        }
        for what, trait in traits.items():
            found = {trait(outline): point.name for point, outline in self._outlines.items()}
            if len(found) > 1:
                cases = some((f"{value!r} at {name}" for value, name in found.items()), 2)
                raise InputError(f"the points differ in their {what} ({cases}); a scan needs the same one throughout")

    def compute(self, store: Store | None, workers: Any) -> None:
        if store:
            self._resume(store)
        waiting = [point for point in self._points if point not in self._limits]
        if not waiting:
            return
        work = partial(limits_at, self._choices, self._settings)
        for index, limits in completed(work, waiting, workers, lost=crashed, progress=self._progress):
            point = waiting[index]
            self._limits[point] = limits
            # Bad input is found again at once, and a crash may not happen again.
            if store and (key := self._outlines[point].key) and limits.status in ("ok", "no answer"):
                try:
                    store.write(key, limits)
                except InputError as error:
                    self._progress(f"{point.name} is not stored: {error}")
            outcome = "done" if limits.status == "ok" else f"failed ({limits.status})"
            done, total = len(self._limits), len(self._points)
            self._progress(Step(f"point {done} of {total} {outcome}: {point.name}", done, total))

    def _resume(self, store: Store) -> None:
        keys = {point: outline.key for point, outline in self._outlines.items() if outline.key}
        stored = {point: limits for point, key in keys.items() if (limits := store.read(key))}
        self._limits |= stored
        self._progress(f"{len(stored)} of {len(self._points)} points are already in {store.folder}")
        if unstored := len(self._outlines) - len(keys):
            self._progress(f"{unstored} points cannot be stored: their model or prior is a function, not plain data")

    def result(self, threshold: float) -> Scan:
        points = tuple(
            ScanPoint(name=point.name, at=tuple(x for _, x in point.coordinates), **vars(self._limits[point]))
            for point in self._points
        )
        if all(point.observed is None and point.expected is None for point in points):
            error = InputError if points[0].status == "bad input" else NoAnswerError
            raise error(f"no point has a limit; at {points[0].name}: {points[0].reason}")
        outlines = list(self._outlines.values())
        first, titles = outlines[0], {outline.title for outline in outlines}
        is_credible = self._settings.method == "bayes"
        result = Scan(
            first.parameter,
            tuple(dict(self._points[0].coordinates)),
            self._points[0].units,
            points,
            first.prior if is_credible else "",
            first.level,
            float(threshold),
            (max(outline.support[0] for outline in outlines), min(outline.support[1] for outline in outlines)),
            not self._settings.observed,
            self._settings.seed,
            first.title if len(titles) == 1 else "",
            method=self._settings.method,
        )
        return replace(result, notes=(*self._notes(), *_weak_exclusions(result)))

    def _notes(self) -> Iterator[str]:
        """Each note once, with the points that it concerns unless it concerns all."""
        places: dict[str, list[str]] = defaultdict(list)
        for point, outline in self._outlines.items():
            for note in dict.fromkeys(outline.notes + self._limits[point].notes):
                places[note].append(point.name)
        for note, names in places.items():
            yield note if len(names) == len(self._outlines) else f"At {some(names, 3)}: {note}"


def _weak_exclusions(result: Scan) -> Iterator[str]:
    excluded, threshold = result.excluded(), np.array([result.threshold])
    names = set(excluded.points if excluded else ())
    if weak := [p.name for p in result.points if p.name in names and p.curve and p.curve(threshold)[0] > _WEAK_RATIO]:
        yield (
            f"At {some(weak, 3)}: R is above {_WEAK_RATIO} at {result.parameter.name} = {result.threshold:g}, "
            "so the exclusion does not come from evidence against that signal. "
            f"{ADVICE}Check the prior and the range."
        )

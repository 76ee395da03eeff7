"""A shape datacard as plain numbers: it writes its own files, and works out Combine's expected counts bin by bin.

Nothing here comes from the package, so that the reader, the description and the graph are all checked against it.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import uproot
from scipy import stats
from uproot.writing.identify import to_TAxis, to_TH1x

FLOOR = 1e-9


def th1(contents, variances=None, dtype="f8", edges=None):
    """A histogram with rubbish in its underflow and overflow, which stores squared weights only if they are given."""
    bins, padded = len(contents), lambda values, kind: np.array([77, *values, 99], dtype=kind)
    edges = np.array([] if edges is None else edges, dtype=float)
    axis = to_TAxis("xaxis", "", bins, *(edges[[0, -1]] if len(edges) else (0.0, 10.0)), edges)
    squares = None if variances is None else padded(variances, "f8")
    return to_TH1x(None, "", padded(contents, dtype), 1, 1, 1, 1, 1, squares, axis)


def write_root(path, objects):
    """Write the pairs of a name and an object, or a plain list of contents, in their order."""
    with uproot.recreate(path) as file:
        for name, value in objects.items() if isinstance(objects, dict) else objects:
            file[name] = th1(value) if isinstance(value, list) else value
    return path


@dataclass
class Process:
    """`contents` is None in a counting channel. `varied` has the contents Down and Up for each row."""

    channel: str
    name: str
    rate: float
    contents: list | None = None
    variances: list | None = None
    varied: dict = field(default_factory=dict)
    entries: dict = field(default_factory=dict)

    @property
    def is_signal(self):
        return self.name.startswith("sig")


@dataclass
class SlowShapeCard:
    """`rows` has each name's type, `starts` each rateParam's value, and `statistics` the numbers of autoMCStats."""

    processes: list
    data: dict
    rows: dict = field(default_factory=dict)
    starts: dict = field(default_factory=dict)
    statistics: dict = field(default_factory=dict)

    def write(self, folder, suffix):
        histograms = {(channel, "data_obs", "nominal"): (counts, counts) for channel, counts in self.data.items()}
        for p in filter(lambda p: p.contents, self.processes):
            histograms[p.channel, p.name, "nominal"] = p.contents, p.variances
            for row, pair in p.varied.items():
                for way, contents in zip(("Down", "Up"), pair, strict=True):
                    histograms[p.channel, p.name, row + way] = contents, None
        if suffix == "root":
            write_root(folder / "in.root", {"/".join(key): th1(*own) for key, own in histograms.items()})
        else:
            table = ["channel,process,systematic,bin,sum_w,sum_ww"]
            for key, (contents, variances) in histograms.items():
                pairs = enumerate(zip(contents, variances or map(abs, contents), strict=True))
                table += [f"{','.join(key)},{j},{content!r},{variance!r}" for j, (content, variance) in pairs]
            (folder / "in.csv").write_text("\n".join(table))
        (path := folder / "card.txt").write_text("\n".join(self._lines(suffix)))
        return path

    def _lines(self, suffix):
        def line(start, words):
            return " ".join([start, *map(str, words)])

        names = "$CHANNEL/$PROCESS/nominal $CHANNEL/$PROCESS/$SYSTEMATIC"
        yield f"shapes * * in.{suffix} {names if suffix == 'root' else names.replace('/', ':')}"
        yield from {f"shapes * {p.channel} FAKE" for p in self.processes if not p.contents}
        yield line("bin", self.data)
        yield line("observation", map(sum, self.data.values()))
        yield line("bin", (p.channel for p in self.processes))
        yield line("process", (p.name for p in self.processes))
        yield line("process", (0 if p.is_signal else 1 for p in self.processes))
        yield line("rate", (p.rate for p in self.processes))
        for name, kind in self.rows.items():
            entries = (p.entries.get(name, "-") for p in self.processes)
            yield line(f"{name} {kind}", ("/".join(map(str, x)) if isinstance(x, tuple) else x for x in entries))
        for name, start in self.starts.items():
            scaled = (p for p in self.processes if name in p.entries)
            yield from (f"{name} rateParam {p.channel} {p.name} {start} [0,20]" for p in scaled)
        yield from (line(f"{channel} autoMCStats", numbers) for channel, numbers in self.statistics.items())

    def variables(self):
        """The start and the range of each nuisance."""
        found = {name: (start, 0, 20) for name, start in self.starts.items()}
        for name, kind in self.rows.items():
            reach = {"shape": 4, "shapeU": 1}.get(kind, 7)
            found[name] = (int(kind[4:]) + 1, 0, math.inf) if kind.startswith("gmN") else (0, -reach, reach)
        used = {name for p in self.processes for name in p.entries}
        found = {name: own for name, own in found.items() if name in used}
        start = {name: own[0] for name, own in found.items()} | {"r": 1}
        for name, _, _, _, events in self._bin_nuisances(start):
            tail = stats.norm.cdf(-7)
            found[name] = (0, -7, 7)
            if events:
                found[name] = (events, stats.gamma(events).ppf(tail), stats.gamma(events + 1).isf(tail))
        return found

    def expected(self, values):
        """The expected count in each bin, with the channels in their order."""
        start = {name: own[0] for name, own in self.variables().items()} | {"r": 1}
        totals = {channel: [0.0] * len(counts) for channel, counts in self.data.items()}
        for p in self.processes:
            for j, content in enumerate(self._shape(p, values)):
                totals[p.channel][j] += self._factor(p, values) * content
        for name, channel, j, members, events in self._bin_nuisances(start):
            if events:
                (p,) = members
                totals[channel][j] += (values[name] / events - 1) * self._factor(p, values) * self._shape(p, values)[j]
            else:
                totals[channel][j] += values[name] * math.hypot(
                    *(self._factor(p, values) * error(p, j) for p in members)
                )
        return [max(x, FLOOR) if channel in self.statistics else x for channel, own in totals.items() for x in own]

    def _bin_nuisances(self, start):
        """Each one's name, channel, bin and processes, and its number of events if it is Poisson."""
        for channel, (threshold, with_signal, _) in self.statistics.items():
            own = [p for p in self.processes if p.channel == channel]
            for j in range(len(self.data[channel]) * (threshold >= 0)):
                counted = [p for p in own if with_signal or not p.is_signal]
                total = sum(self._factor(p, start) * self._shape(p, start)[j] for p in counted)
                spread = math.hypot(*(self._factor(p, start) * error(p, j) for p in counted))
                name = f"prop_bin{channel}_bin{j}"
                if spread and math.floor((total / spread) ** 2 + 0.5) > threshold:
                    yield name, channel, j, own, None
                elif spread:
                    for p in filter(lambda p: error(p, j) > 0, own):
                        ratio = self._shape(p, start)[j] / error(p, j)
                        events = math.floor(ratio**2 + 0.5)
                        is_poisson = ratio >= 0.999 and events <= threshold
                        yield f"{name}_{p.name}", channel, j, [p], events if is_poisson else None

    def _mode(self, p):
        return self.statistics[p.channel][2] if p.channel in self.statistics else None

    def _factor(self, p, values):
        """All that multiplies a process's shape."""
        rate = 1 if self._mode(p) else sum(p.contents) if p.rate == -1 else p.rate
        factor = values["r"] if p.is_signal else 1
        for name, entry in p.entries.items():
            kind, x = self.rows.get(name, "rateParam"), values[name]
            if kind == "rateParam":
                factor *= x
            elif kind.startswith("gmN"):
                rate = x / (int(kind[4:]) or 1) if self._mode(p) else entry * x
            elif name in p.varied:
                kappas = [sum(contents) / sum(p.contents) for contents in p.varied[name]]
                if self._mode(p) != 2 and max(abs(kappa - 1) for kappa in kappas) >= 1e-3:
                    factor *= log_normal(x, *(float(f"{kappa**entry:f}") for kappa in kappas))
            elif kind == "lnN" or kind.endswith("?"):
                factor *= log_normal(x, *(entry if isinstance(entry, tuple) else (1 / entry, entry)))
        return rate * factor

    def _shape(self, p, values):
        if not p.contents:
            return [1.0]
        mode, nominal = self._mode(p), single(p.contents)
        size = sum(nominal) if mode else 1
        is_log = any("N" in self.rows[name] for name in p.varied)
        q = min([1, *(p.entries[name] for name in p.varied)])
        is_padded = len(nominal) < max(map(len, self.data.values()))
        shape = []
        for j, content in enumerate(scaled(nominal, size)):
            change = 0
            for name, pair in p.varied.items():
                down, up = ((single(own) if mode == 2 else scaled(single(own), size))[j] for own in pair)
                if is_log:
                    down, up = (math.log(v / content) if min(v, content) > 0 else 0 for v in (down, up))
                else:
                    down, up = down - content, up - content
                x = p.entries[name] * values[name]
                change += x / 2 * (up - down + (up + down) * step(x, q))
            start = max(content, FLOOR) if is_padded and p.varied and not mode else content
            shape.append(max(start, 0) * math.exp(change) if is_log else max(FLOOR, start + change))
        if not mode:
            return scaled(shape, 1)
        return [max(FLOOR, x) for x in scaled(shape, size)] if is_log else shape


def single(contents):
    return [float(np.float32(x)) for x in contents]


def scaled(contents, size):
    return [x * size / sum(contents) for x in contents]


def error(p, j):
    return math.sqrt(p.variances[j] if p.variances else abs(p.contents[j]))


def step(x, q):
    u = x / q
    return (3 * u**5 - 10 * u**3 + 15 * u) / 8 if abs(u) < 1 else math.copysign(1, x)


def log_normal(x, down, up):
    return math.exp(x * (math.log(up / down) + step(x, 0.5) * math.log(up * down)) / 2)


def random_card(rng, may_fall_back=True):
    """Every kind of row and channel, with empty and negative bins and with few simulated events."""
    linear, logarithmic = ["shape", "shapeU", "shape?"], ["shapeN", "shapeN2", "shapeN?"]
    rows = {f"s{i}": kind for i, kind in enumerate(linear + logarithmic)}
    count = int(rng.choice([0, 6]))
    card = SlowShapeCard([], {}, rows | {"flat": "lnN", "side": f"gmN {count}"}, {"free": float(rng.choice([0.2, 5]))})
    for channel in ("a", "b", "c", "counting"):
        bins = 1 if channel == "counting" else int(rng.integers(2, 6))
        card.data[channel] = rng.poisson(5, bins).tolist()
        if channel != "counting" and rng.random() < 0.7:
            card.statistics[channel] = int(rng.choice([-1, 0, 3, 10])), int(rng.integers(2)), int(rng.integers(1, 3))
        for name in ("sig", "first", "second"):
            p = Process(channel, name, 3.0)
            if channel != "counting":
                _fill(p, rng, bins, is_whole=name == "first")
            kinds = logarithmic if rng.random() < 0.4 else linear
            for row in (row for row, kind in rows.items() if kind in kinds and rng.random() < 0.6):
                p.entries[row] = float(rng.choice([0.5, 1, 1, 1.5]))
                if rows[row].endswith("?") and (not p.contents or (may_fall_back and rng.random() < 0.5)):
                    p.entries[row] = (0.8, 1.1) if rng.random() < 0.5 else 1.2
                elif p.contents:
                    p.varied[row] = [_varied(p.contents, rng) for _ in range(2)]
            p.entries |= {row: 1.3 for row in ("flat", "free") if rng.random() < 0.4}
            if name == "second" and rng.random() < 0.3 and p.rate > 0:
                p.entries["side"] = p.rate / count if count else 2 * p.rate
            card.processes.append(p)
    return card


def _fill(p, rng, bins, is_whole):
    contents = rng.uniform(1, 5, bins) * (1 if is_whole else rng.choice([1, 1, 1, 0, -0.05], bins))
    contents[0] = rng.uniform(3, 6)
    p.contents = contents.tolist()
    if rng.random() < 0.8:
        p.variances = ((contents**2 + 0.1) * rng.choice([0, 0.01, 0.2, 0.6, 0.9, 3], bins)).tolist()
    p.rate = -1 if rng.random() < 0.3 else round(sum(p.contents) * rng.uniform(0.995, 1.005), 3)


def _varied(contents, rng):
    size = rng.choice([1e-4, 0.3])
    varied = np.array(contents) * np.exp(size * rng.standard_normal(len(contents)))
    varied[1:] = np.where(rng.random(len(contents) - 1) < size / 2, rng.choice([0, 0.2]), varied[1:])
    return varied.tolist()

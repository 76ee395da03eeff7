"""A counting model in plain terms. The inputs are written from it, and the truth is computed from it."""

from dataclasses import dataclass, field

import numpy as np

from hard_models.distributions import Distribution

SIGNAL = "signal"


def evaluate(formula, library=np, **values):
    """The value of one of the generator's own formulas, with the functions of NumPy or PyTensor."""
    functions = {name: getattr(library, name) for name in ("exp", "sin", "cos", "abs")}
    return eval(formula.replace("^", "**"), functions, values)


@dataclass(frozen=True)
class Signal:
    """Events as a function of the parameter x. Between two `marks` they are monotonic and have no fine detail."""

    rate: float | None = None
    formula: str | None = None
    table: dict[float, float] | None = None
    marks: tuple = (0.0,)

    def __call__(self, x, library=np):
        if self.table:
            return library.interp(x, np.array(list(self.table)), np.array(list(self.table.values())))
        return evaluate(self.formula, library, x=x) if self.formula else self.rate * x


@dataclass(frozen=True)
class Response:
    """The factor by which a nuisance t scales a sample.

    `lnN`, `normsys` and `histosys` pass through `down` and `up` at -1 and +1. A `lognormal` has mean 1 and the
    standard deviation `size`. A `scale` is t itself, and a `formula` is any function of t.
    """

    form: str
    down: float = 1.0
    up: float = 1.0
    size: float = 0.0
    formula: str = ""

    @property
    def is_additive(self):
        """Whether it adds to the other responses of its form, where all others multiply."""
        return self.form == "histosys"

    @property
    def log_line(self):
        """The intercept and slope of the factor's logarithm, if that is a straight line."""
        if self.form == "lognormal":
            variance = np.log1p(self.size**2)
            return -variance / 2, np.sqrt(variance)
        if self.form == "lnN" and self.down == 1 / self.up:
            return 0.0, np.log(self.up)
        return None

    @property
    def joins(self):
        """Where an uneven response passes from one piece to the next, so that a grid's cells must end."""
        is_even = np.isclose(self.down + self.up, 2) if self.is_additive else np.isclose(self.down * self.up, 1)
        return () if is_even else (-0.5, 0.0, 0.5) if self.form == "lnN" else (-1.0, 0.0, 1.0)

    def __call__(self, t, library=np):
        if line := self.log_line:
            return library.exp(line[0] + line[1] * t)
        if self.form == "formula":
            return evaluate(self.formula, library, t=t)
        return t if self.form == "scale" else _INTERPOLATIONS[self.form](t, self.down, self.up, library)


def _combine_lnn(t, down, up, library):
    above, below = np.log(up), -np.log(down)
    x = library.clip(2 * t, -1, 1)
    step = (3 * x**5 - 10 * x**3 + 15 * x) / 8
    return library.exp(t * ((above + below) / 2 + step * (above - below) / 2))


def _code4(t, down, up, library):
    k = np.arange(1, 7)
    at_one = np.array([k**0, k, k * (k - 1)])
    at_minus_one = at_one * (-1.0) ** (k - np.arange(3)[:, None])
    above, below = np.log(up), -np.log(down)
    wanted = [up - 1, up * above, up * above**2, down - 1, down * below, down * below**2]
    coefficients = np.linalg.solve(np.vstack([at_one, at_minus_one]), wanted)
    inside = 0.0
    for coefficient in coefficients[::-1]:
        inside = (inside + coefficient) * t
    return library.where(library.abs(t) < 1, 1 + inside, library.exp(t * library.where(t > 0, above, below)))


def _code4p(t, down, up, library):
    above, below = up - 1, 1 - down
    inside = t * (above + below) / 2 + (above - below) * (15 * t**2 - 10 * t**4 + 3 * t**6) / 16
    return 1 + library.where(library.abs(t) < 1, inside, t * library.where(t > 0, above, below))


_INTERPOLATIONS = {"lnN": _combine_lnn, "normsys": _code4, "histosys": _code4p}


@dataclass(eq=False)
class Bin:
    name: str
    signal: Signal | None
    backgrounds: dict[str, float]
    observed: int | None = None


@dataclass(eq=False)
class Nuisance:
    """`effects` holds a response for each (bin, sample) that the nuisance scales."""

    prior: Distribution
    effects: dict[tuple[str, str], Response]

    @property
    def marks(self):
        return np.concatenate([self.prior.marks, *(response.joins for response in self.effects.values())])


@dataclass
class Counting:
    bins: list[Bin]
    nuisances: list[Nuisance] = field(default_factory=list)
    bounds: tuple[float, float] = (0.0, np.inf)

    def factors(self, values, library=np):
        """The whole factor on each (bin, sample) that has any, with the nuisances at `values`."""
        products, sums = {}, {}
        for nuisance, value in zip(self.nuisances, values, strict=True):
            for target, response in nuisance.effects.items():
                if response.is_additive:
                    sums[target] = sums.get(target, 1.0) + response(value, library) - 1
                else:
                    products[target] = products.get(target, 1.0) * response(value, library)
        return {target: products.get(target, 1.0) * sums.get(target, 1.0) for target in products | sums}

    def means(self, x, factors, library=np):
        return [
            sum(events * factors.get((each.name, name), 1.0) for name, events in yields(each, x, library).items())
            for each in self.bins
        ]


def yields(one_bin, x, library=np):
    """The bin's samples at the parameter x, before any nuisance acts."""
    return ({SIGNAL: one_bin.signal(x, library)} if one_bin.signal else {}) | one_bin.backgrounds

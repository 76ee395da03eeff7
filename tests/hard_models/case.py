"""One drawn model: its input, its prior and the way to its truth."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from hard_models.truth import Truth

SUFFIXES = {"yaml": ".yaml", "datacard": ".txt", "workspace": ".json", "pymc": ".py"}


@dataclass(frozen=True)
class Case:
    """`source` is a file's text, or a function that builds a `pm.Model` whose parameter is called x."""

    format: str
    nuisances: int
    source: str | Callable
    prior: str
    solve: Callable[[], Truth]
    kind: str = ""
    seed: int = 0

    @property
    def name(self):
        return f"{self.kind}-{self.seed}-{self.format}-{self.nuisances}"

    def write(self, folder):
        """Write the input. A PyMC model becomes a script that builds it."""
        path = Path(folder) / (self.name + SUFFIXES[self.format])
        script = f"from hard_models import draw\n\nmodel = draw({self.seed}, {self.kind!r}).source()\n"
        path.write_text(script if self.format == "pymc" else self.source, encoding="utf-8")
        return path

    def truth(self, cache_folder=None):
        if cache_folder is None:
            return self.solve()
        path = Path(cache_folder) / f"{self.name}-{_fingerprint()}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part.npz")
            np.savez(unfinished, **asdict(self.solve()))
            unfinished.replace(path)
        with np.load(path) as saved:
            return Truth(**{key: saved[key][()] for key in saved})


@cache
def _fingerprint():
    """Changes with the generator's code, so that a cached truth never meets another model."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + np.__version__.encode()).hexdigest()[:10]

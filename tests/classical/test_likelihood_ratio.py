"""Likelihood-ratio intervals where the profile has cliffs, walls, or maxima that no single climb reaches."""

import numpy as np
import pytest
from hard_models import draw
from scipy import optimize, stats

import bayeslimits as bl
from bayeslimits.inference.fit import as_model
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.profiling.landscape import Landscape
from bayeslimits.validation import classical

FALL = stats.chi2.ppf(0.95, 1) / 2


def test_a_cliff_in_the_tail_raises_no_false_peak(tmp_path):
    """The counts fix each nuisance, so the profile is their constraints alone, until one reaches its bound of -7."""
    counts = np.array([17_749_244_487, 64_805_944_126, 26_753_390_778])
    signals, backgrounds = np.array([30470, 49880, 20770]), np.array([1.717e10, 5.943e10, 2.647e10])
    lines = ["imax 3", "jmax 1", "kmax 3", "bin a b c", f"observation {' '.join(map(str, counts))}"]
    lines += ["bin a b c a b c", "process s s s b b b", "process 0 0 0 1 1 1"]
    lines += [f"rate {' '.join(map(str, [*signals, *backgrounds]))}"]
    lines += [f"n{i} lnN - - - {' '.join('1.1458' if i == j else '-' for j in range(3))}" for i in range(3)]

    def fall(mu):
        return np.sum((np.log((counts - mu * signals) / backgrounds) / np.log(1.1458)) ** 2) / 2

    least = optimize.minimize_scalar(fall, bounds=(0, 3e5)).fun
    (tmp_path / "card.txt").write_text("\n".join(lines))
    (row,) = classical(bl.load(tmp_path / "card.txt"), "likelihood-ratio", 0.95)
    assert row.interval == pytest.approx((0, optimize.brentq(lambda mu: fall(mu) - least - FALL, 5e4, 3e5)), rel=1e-4)


def best_of_many_climbs(model, values, starts=300):
    with np.errstate(all="ignore"):
        density, count = Density(model, jacobian=False), starts * len(values)
        landscape, z = Landscape(density, {}), np.random.default_rng(1).normal(0, 1.5, (density.size, 1, count))
        points = landscape.coordinates.of(density.natural(z)[:, 0].T)
        found = landscape.maximise(np.zeros(count, dtype=int), np.repeat(values, starts), points)
    return found.heights.reshape(-1, starts).max(axis=1)


@pytest.mark.parametrize(
    ("seed", "kind"),
    [(8125, "abcd"), (8272, "bumps"), (8141, "one-sided-many"), (20006, "one-sided-many"), (22066, "negative-signal")],
)
def test_log_l_has_fallen_equally_at_every_end(tmp_path, seed, kind):
    case = draw(seed, kind)
    model = as_model(case.source(), "x") if case.format == "pymc" else as_model(bl.load(case.write(tmp_path)))
    (row,) = classical(model, "likelihood-ratio", 0.95)
    ends = np.array([end for piece in row.interval_pieces for end in piece if end > 0])
    inside = np.concatenate([np.linspace(*piece, 9) for piece in row.interval_pieces])
    heights = best_of_many_climbs(model, np.append(ends, inside))
    # Nine values in a piece may step over its top by about 0.1.
    falls = heights.max() - heights[: len(ends)]
    assert ((falls > FALL - 0.15) & (falls < FALL + 0.01)).all()
    assert np.ptp(falls) < 0.02

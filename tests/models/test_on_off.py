"""The on/off problem, against its closed form."""

import json

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayeslimits as bl
from bayeslimits.cli.entry import main


def exact_limit(on, off, alpha, power, level=0.95):
    """The posterior is a mixture of gamma distributions, one for each number of signal events."""
    signal = np.arange(on + 1)
    weights = stats.nbinom.pmf(on - signal, off + 1 + power, 1 / (1 + alpha))
    return optimize.brentq(lambda s: weights @ special.gammainc(signal + 1, s) / weights.sum() - level, 0, 1e3)


@pytest.mark.parametrize(
    ("off", "prior", "power"),
    [(7, "flat", 0), (7, "jeffreys", -0.5), (0, "jeffreys", -0.5), (1, "log-flat", -1), (0, "power:-0.9", -0.9)],
)
def test_each_prior_on_the_background(off, prior, power):
    limit = bl.fit(bl.Poisson(4, bl.Sideband(off, alpha=0.4, prior=prior))).posterior().upper_limit(0.95)
    assert limit == pytest.approx(exact_limit(4, off, 0.4, power), rel=1e-5)


def test_the_command_line_and_a_saved_result(capsys, tmp_path):
    options = "poisson --observed 4 --sideband 7 --alpha 0.4 --background-prior jeffreys --cl 0.95 --json --save"
    assert not main([*options.split(), str(tmp_path / "on.nc")])
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert row["upper_limit"] == pytest.approx(exact_limit(4, 7, 0.4, -0.5), rel=1e-5)
    saved = bl.open_result(tmp_path / "on.nc").model
    assert saved.constraints["background"] == bl.Sideband(7, 2.5, prior="jeffreys")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--sideband 0 --alpha 1 --background-prior log-flat", "all at zero"),
        ("--sideband 3 --alpha 1 --tau 1", "not both"),
        ("--sideband 3 --alpha 0", "alpha"),
        ("--alpha 1", "go together"),
        ("--background 1 --background-prior flat", "goes with --sideband"),
        ("--sideband 3 --alpha 1 --background-prior jefreys", "jeffreys"),
        ("--sideband 3 --alpha 1 --background-prior power:x", "power"),
    ],
)
def test_bad_input(capsys, options, words):
    assert main(["poisson", "--observed", "4", *options.split()]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("method", ["likelihood-ratio", "asymptotic-cls"])
def test_a_profile_knows_no_prior(method):
    models = (bl.Poisson(4, bl.Sideband(7, alpha=0.4, prior=prior)) for prior in ("flat", "jeffreys"))
    flat, other = (bl.validation.classical(model, method, [0.95])[0].upper_limit for model in models)
    assert other == pytest.approx(flat, rel=1e-9)

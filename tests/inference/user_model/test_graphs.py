"""Graphs that cannot be run are refused, with the operation and the variable named."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.scan.utils import until

import bayeslimits as bl


@pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
def simulation(value):
    return np.array(np.exp(0.2 * value))


@pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
def broken(value):
    raise ZeroDivisionError("no events")


def until_small(t):
    def halve(left):
        return left / 2, until(left < 0.1)

    return pytensor.scan(halve, outputs_info=[pt.exp(t)], n_steps=50, return_updates=False)[-1]


def selected(t):
    values = t + np.arange(3.0)
    return values[values > 0].sum()


@pytest.mark.parametrize(
    ("background", "cause"),
    [
        (simulation, "simulation.*applied to 't', has no gradient"),
        (lambda t: pt.gammaincinv(2 + 0.1 * t, 0.5), "gammaincinv, applied to 't', has no gradient"),
        (broken, "broken.*applied to 't', could not be run .ZeroDivisionError: no events"),
        (until_small, "Scan.*applied to 't', runs for a number of steps that is not fixed"),
        (selected, "applied to 't', gives an array whose length depends on their values"),
        (lambda t: pt.arange(1 + pt.exp(t)).sum(), "ARange.*applied to 't', gives an array whose length"),
        (lambda t: pt.exp(t + pm.Normal.dist()), "normal_rv.*draws random numbers"),
        (lambda t: pt.exp(t + pt.dscalar("loose")), "loose"),
        (lambda t: pm.CustomDist("b", t, random=lambda t, rng, size: rng.normal(t, size=size)) ** 2, "density of 'b'"),
        (lambda t: pm.CustomDist("b", t, dist=lambda t, size: pt.sin(pm.Normal.dist(t, size=size))) + 2, "of 'b'"),
        (lambda t: pt.abs(1 + pt.exp(1j * t)), "'t'.*complex"),
        (lambda t: pmd.HalfNormal("b").values, "'b' is from pymc.dims"),
    ],
)
def test_a_refusal_names_the_operation_and_the_variable(background, cause):
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("s") + background(pm.Normal("t")), observed=3)
    with pytest.raises(bl.InputError, match=cause):
        bl.fit(model, "s")


def test_the_parameter_alone_needs_no_gradient():
    with pm.Model() as model, pm.Model(model=None) as plain:
        for own, function in ((model, simulation), (plain, lambda value: pt.exp(0.2 * value))):
            with own:
                pm.Poisson("n", function(pm.Uniform("s", 0, 20)), observed=3)
    assert bl.fit(model, "s").posterior().upper_limit() == pytest.approx(bl.fit(plain, "s").posterior().upper_limit())


def test_complex_numbers_in_the_parameter_alone():
    with pm.Model() as model:
        pm.Poisson("n", pt.abs(1 + 1j * pt.sqrt(pm.HalfFlat("s"))) ** 2, observed=0)
    assert bl.fit(model, "s").posterior().upper_limit(0.9) == pytest.approx(np.log(10))


def test_a_model_inside_another():
    with pm.Model("search"):
        background = pm.Gamma("b", 4, 2)
        with pm.Model("alone") as alone:
            pm.Poisson("n", pm.HalfFlat("s"), observed=0)
        with pm.Model("sharing") as sharing:
            pm.Poisson("n", pm.HalfFlat("s") + background, observed=0)
    assert bl.fit(alone, "s").posterior().upper_limit(0.9) == pytest.approx(np.log(10))
    with pytest.raises(bl.InputError, match="'search::b' of the model around it"):
        bl.fit(sharing, "s")
    assert bl.fit(sharing.root, "sharing::s").posterior().upper_limit(0.9) == pytest.approx(np.log(10), rel=1e-5)

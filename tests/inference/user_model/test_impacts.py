"""Impacts, combinations and reports of a user's own models."""

import numpy as np
import pymc as pm
import pytest

import bayeslimits as bl
from bayeslimits.reporting.report.write import OPTIONAL_SECTIONS


def limit_of(model):
    return bl.fit(model, poi="s").posterior().upper_limit(0.95)


def test_impacts_match_those_of_the_description():
    sensitivity = bl.LogNormal(1, 0.2)
    with pm.Model() as model:
        factor = pm.LogNormal("sensitivity", sensitivity.log_mean, sensitivity.log_sd)
        pm.Poisson("n", pm.HalfFlat("s") * factor + pm.Gamma("background", 4, 1), observed=7)
    described = bl.studies.impacts(bl.fit(bl.Poisson(7, bl.Gamma(4, 2), sensitivity)), workers=1)
    found = bl.studies.impacts(bl.fit(model, poi="s"), workers=1)
    assert found.statistics_only.change == pytest.approx(described.statistics_only.change, rel=1e-4)
    for own, other in zip(found.nuisances, described.nuisances, strict=True):
        assert (own.name, own.fixed_at) == (other.name, pytest.approx(other.fixed_at))
        assert own.change == pytest.approx(other.change, abs=4 * np.hypot(own.error, other.error))
        assert own.pull == pytest.approx(other.pull, abs=0.05)


def hierarchy(first=None, control=True):
    """With `first`, the first background is observed to have that value, which is what holding it means."""
    with pm.Model() as model:
        level = pm.Normal("level", 1.5, 0.3)
        if first is None:
            backgrounds = pm.LogNormal("b", level, 0.3, shape=2)
        else:
            backgrounds = [pm.LogNormal("held", level, 0.3, observed=first), pm.LogNormal("b", level, 0.3)]
        pm.Poisson("on", pm.HalfFlat("s") + backgrounds[0], observed=6)
        if control:
            pm.Poisson("off", 2 * backgrounds[1], observed=4)
    return model


def test_holding_one_number_of_a_hierarchy_conditions_on_it():
    study = bl.studies.impacts(bl.fit(hierarchy(), poi="s"), workers=1)
    first = next(row for row in study.nuisances if row.name == "b[0]")
    assert study.limit + first.change == pytest.approx(limit_of(hierarchy(first.fixed_at)), rel=4e-3)
    changes = {row.name: row.change for row in (*study.groups, *study.channels)}
    assert study.limit + changes["off"] == pytest.approx(limit_of(hierarchy(control=False)), rel=4e-3)
    exact = bl.fit(bl.Poisson(6, first.fixed_at)).posterior().upper_limit(0.95)
    assert study.limit + changes["b"] == pytest.approx(exact, rel=4e-3)
    assert changes["on"] is None


def run(observed, flux=(0.0, 0.2), name="s", constrained=False):
    with pm.Model() as model:
        factor = pm.LogNormal("flux", *flux)
        pm.Poisson("n", pm.HalfFlat(name) * factor + pm.Gamma("b", 4, 2), observed=pm.Data("count", observed))
        if constrained:
            pm.Normal("monitor", factor, 0.1, observed=1.1)
    return model


def test_models_share_a_named_nuisance():
    with pm.Model() as whole:
        signal = pm.HalfFlat("s") * pm.LogNormal("flux", 0, 0.2)
        pm.Poisson("n", signal + pm.Gamma("b", 4, 2, shape=2), observed=[3, 6])
    both = bl.combine([run(3), bl.from_pymc(run(6, name="rate"), "rate")], poi="s", shared="flux", independent="b")
    assert both.posterior().upper_limit(0.95) == pytest.approx(limit_of(whole), rel=4e-3)
    assert both.model.forward.names.keys() == {"flux", "input 1:b", "input 2:b"}
    assert 0.05 < bl.studies.goodness_of_fit(both).p_value < 0.95


def test_a_joint_model_is_simulated_by_each_part_in_its_own_way():
    def twelve(truth, rng):
        assert truth.keys() == {"s", "flux", "b"}
        return {"count": 12}

    parts = [bl.from_pymc(run(3), "s", simulate=twelve), run(6)]
    model = bl.combine(parts, poi="s", shared="*", rtol=0.01).model
    truth = {"s": np.zeros(400), "flux": 1.0, "b": 2.0}
    first, second = model.simulate(truth, np.random.default_rng(0))[-2:]
    assert (first == 12).all()
    assert second.mean() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (lambda: [run(3), run(6, flux=(0.0, 0.21))], "sd of the log 0.2, and input 2 .* 0.21"),
        (
            lambda: [run(3, constrained=True), run(6, constrained=True)],
            "'monitor', which .* would count twice",
        ),
        (
            lambda: [run(3), bl.Experiment([bl.Channel("a", 1, 1.0)], [bl.Systematic("flux", {"*/signal": 0.2})])],
            "write it as a PyMC model too",
        ),
    ],
)
def test_what_cannot_be_shared_is_refused(models, words):
    with pytest.raises(bl.InputError, match=words):
        bl.combine(models(), poi="s", shared="flux", independent="*")


def test_a_saved_result_and_a_report_give_each_prior(tmp_path):
    likelihood = bl.fit(run(3), poi="s", levels=[0.9])
    likelihood.save(tmp_path / "own.nc")
    assert "b: Gamma with shape 4, scale 0.5" in bl.open_result(tmp_path / "own.nc").model.describe()
    bl.reporting.write_report(likelihood, tmp_path / "note", skip=OPTIONAL_SECTIONS)
    note = " ".join((tmp_path / "note" / "note.tex").read_text().split())
    assert "for flux, LogNormal with mean of the log 0, sd of the log 0.2" in note


@pytest.mark.slow
def test_a_report_has_every_section(tmp_path):
    assert not bl.reporting.write_report(bl.fit(run(3), poi="s", levels=[0.9]), tmp_path / "note").missing

"""Studies on a user's own model, against the same experiment as one of the library's descriptions."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.inference.profile import profile
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.studies.outcome import summarise

BACKGROUND = bl.Gamma(4.0, 1.0)


def one_count(observed=3):
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("s") + pm.Gamma("b", 16, 4), observed=observed)
    return model


def event_list(events=(0.1, 0.35, 0.52, 0.8, 0.9), is_baked=False):
    """A peak at 0.5 on a flat background of 6 events, between 0 and 1."""
    with pm.Model() as model:
        s, x = pm.HalfFlat("s"), pm.Data("x", np.array(events))
        peak = pt.exp(pm.logp(pm.Normal.dist(0.5, 0.05), x))
        number = len(events) if is_baked else x.shape[0]
        pm.Potential("events", pt.log((s * peak + 6) / (s + 6)).sum() + number * pt.log(s + 6) - s)
    return model


def draw_events(truth, rng):
    return {"x": np.append(rng.normal(0.5, 0.05, rng.poisson(truth["s"])), rng.random(rng.poisson(6)))}


def toys_of(model, value, number, from_priors):
    return simulator_of(model).toys(value, number, np.random.default_rng(1), from_priors=from_priors)


def test_the_parameter_may_be_given_as_a_variable():
    model = one_count()
    assert bl.fit(model, poi=model["s"]).posterior().upper_limit(0.9) == pytest.approx(
        bl.fit(bl.Poisson(3, BACKGROUND)).posterior().upper_limit(0.9), rel=1e-5
    )
    with pytest.raises(bl.InputError, match="not a free variable of this model"):
        bl.fit(model, poi=one_count()["s"])


def test_expected_limits_match_the_exact_ones():
    (exact,) = bl.studies.expected_limits(bl.Poisson(None, BACKGROUND))
    (found,) = bl.studies.expected_limits(one_count(), poi="s", workers=1)
    assert found.median == pytest.approx(exact.median, rel=1e-3)
    assert (np.abs(np.subtract(found.expected, exact.expected)) < 4 * np.array(found.errors)).all()


def test_a_toy_is_fitted_as_its_own_model_would_be():
    model = cloudpickle.loads(cloudpickle.dumps(bl.from_pymc(event_list(), "s", simulate=draw_events)))
    toys = toys_of(model, 2.0, 3, True)
    for column in [*toys.observed.T, np.zeros(1)]:
        alone = bl.fit(event_list(column[1 : 1 + int(column[0])]), poi="s").posterior().upper_limit(0.9)
        toy = model.with_observed(column.tolist())
        assert bl.fit(toy).posterior().upper_limit(0.9) == pytest.approx(alone, rel=1e-6)
    assert bl.fit(toy.to_pymc(), poi="s").posterior().upper_limit(0.9) == pytest.approx(np.log(10), rel=1e-6)


def test_expected_limits_of_an_event_list_match_a_grid():
    rng, grid = np.random.default_rng(2), np.linspace(0, 40, 801)
    limits = []
    for _ in range(5000):
        peak = stats.norm.pdf(draw_events({"s": 0}, rng)["x"], 0.5, 0.05)
        density = np.exp(np.log(grid[:, None] * peak + 6).sum(axis=1) - grid)
        below = np.cumsum(np.append(0, density[1:] + density[:-1]))
        limits.append(np.interp(0.95 * below[-1], below, grid))
    (found,) = bl.studies.expected_limits(bl.from_pymc(event_list(), "s", simulate=draw_events), workers=1)
    exact = np.quantile(limits, stats.norm.cdf([-2, -1, 0, 1, 2]))
    assert (np.abs(found.expected - exact) < 4 * np.array(found.errors)).all()
    assert found.errors[2] < 0.03 * found.median


@pytest.mark.parametrize(
    ("model", "function", "words"),
    [
        (event_list, None, "cannot simulate a potential.*'events'.*simulate=function"),
        (event_list, lambda truth, rng: draw_events({"s": truth["s"] / 2}, rng), "favour a lower value"),
        (lambda: event_list((0.1,) * 20, is_baked=True), draw_events, "even their number"),
        (event_list, lambda *_: {"y": [1.0]}, "'y'"),
        (event_list, lambda *_: [1.0], "must return a dict"),
        (event_list, lambda *_: {"x": [[1.0]]}, "only the first axis"),
        (event_list, lambda *_: {"x": [np.nan]}, "not a finite number"),
    ],
)
def test_toys_that_would_misrepresent_the_model_are_refused(model, function, words):
    with pytest.raises(bl.BayesLimitsError, match=words):
        bl.studies.expected_limits(bl.from_pymc(model(), "s", simulate=function), workers=1)


def test_a_distribution_without_a_sampler_asks_for_a_function():
    with pm.Model() as model:
        pm.CustomDist("x", pm.HalfFlat("s"), logp=lambda x, s: -((x - s) ** 2) / 2, observed=1.0)
    with pytest.raises(bl.NotApplicableError, match="no sampler for 'x'"):
        bl.studies.expected_limits(model, poi="s", workers=1)
    assert summarise(bl.fit(model, poi="s")).goodness is None


def test_draws_keep_to_walls_and_cuts():
    with pm.Model() as model:
        cut = pm.Normal("cut", default_transform=pm.distributions.transforms.Interval(0, None))
        walled, mixed = pm.Normal("walled"), pm.Truncated("mixed", pm.Exponential.dist(1), upper=1)
        pm.Potential("wall", pt.switch(walled < 0, 0, -np.inf))
        pm.Normal("x", pt.stack([cut, walled, mixed]) + pm.HalfFlat("s"), 1e-6, observed=np.zeros(3))
    drawn = toys_of(bl.from_pymc(model, "s"), 0.0, 500, True).observed[-3:]
    laws = stats.halfnorm, stats.halfnorm, stats.truncexpon(1)
    for values, law in zip(drawn * [[1], [-1], [1]], laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("prior", [lambda: pm.HalfFlat("b"), lambda: pm.Uniform("b", 0, 1000)])
def test_a_background_without_a_real_prior_takes_its_fitted_value(prior):
    with pm.Model() as model:
        b = prior()
        pm.Poisson("on", pm.HalfFlat("s") + b, observed=9)
        pm.Poisson("off", 5 * b, observed=15)
    (found,) = bl.studies.expected_limits(model, poi="s", toys=50, workers=1)
    assert [(own.name, own.value) for own in found.free_factors] == [("b", pytest.approx(3, rel=0.03))]
    (found,) = bl.studies.expected_limits(model, poi="s", toys=50, assume={"b": 0}, workers=1)
    assert found.median == pytest.approx(-np.log(0.05), rel=1e-2)


def test_coverage_redraws_the_auxiliary_measurement():
    """The measurement and the offset add up to one Gaussian, whose central interval covers exactly."""
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("s") + pm.Normal("offset", 3, 2), 1, observed=1.0)
    found = bl.validation.coverage(model, [0.5], poi="s", interval="central", level=0.68, toys=2000, workers=1)
    assert found.coverage[0] == pytest.approx(0.68, abs=4 * found.error[0])


@pytest.mark.parametrize("constraint", [bl.Gamma(4.0, 2.0), bl.LogNormal(4.0, 2.0)])
def test_a_shifted_prior_is_that_of_the_redrawn_measurement(constraint):
    with pm.Model() as model:
        is_gamma = isinstance(constraint, bl.Gamma)
        b = pm.Gamma("b", 4, 1) if is_gamma else pm.LogNormal("b", constraint.log_mean, constraint.log_sd)
        pm.Poisson("n", pm.HalfFlat("s") + b, observed=3)
    own = bl.from_pymc(model, "s")
    *_, shifts, counts = (toys := toys_of(own, 1.0, 2000, False)).observed
    redrawn = constraint.redrawn(np.full(2000, 4.0), np.random.default_rng(2))
    assert stats.ks_2samp(4 * np.exp(shifts), redrawn).pvalue > 1e-3
    described = bl.Poisson(int(counts[0]), constraint.with_auxiliary(4 * np.exp(shifts[0])))
    limits = [bl.fit(each).posterior().upper_limit(0.9) for each in (toys.model(own, 0), described)]
    assert limits[0] == pytest.approx(limits[1], rel=1e-5)


def test_asimov_data_peak_at_the_truth():
    with pm.Model() as model:
        s, b, t = pm.HalfFlat("s"), pm.Gamma("b", 16, 4), pm.Normal("t")
        pm.Poisson("n", s * np.array([1, 0.2]) * 1.1**t + b, observed=[3, 4])
        pm.Binomial("k", 10, 1 / (2 + s), observed=2)
    asimov = bl.from_pymc(model, "s").asimov({"s": 2.3, "b": 3.1, "t": 0.7})
    assert profile(asimov).estimate == pytest.approx(2.3, rel=1e-3)


def test_goodness_of_fit():
    exact = bl.studies.goodness_of_fit(bl.fit(bl.Poisson(1, BACKGROUND)))
    found = bl.studies.goodness_of_fit(bl.fit(one_count(1), poi="s"))
    assert found.p_value == pytest.approx(exact.p_value, abs=4 * np.hypot(found.error, exact.error))
    for events, is_poor in (((0.1, 0.35, 0.52, 0.8, 0.9), False), (np.linspace(0.88, 0.9, 7), True)):
        likelihood = bl.fit(bl.from_pymc(event_list(events), "s", simulate=draw_events))
        assert bl.studies.goodness_of_fit(likelihood).is_poor == is_poor


def test_calibration_passes():
    assert bl.validation.calibrate(one_count(), "gamma:2,1", poi="s", simulations=5000, workers=1).passed


@pytest.mark.slow
def test_calibration_passes_on_an_event_list():
    model = bl.from_pymc(event_list(), "s", simulate=draw_events)
    assert bl.validation.calibrate(model, "gamma:2,0.5", simulations=1000, workers=1).passed


def test_a_likelihood_ratio_limit_from_few_events_is_warned_of():
    with pm.Model() as gaussian:
        pm.Normal("x", pm.HalfFlat("s"), 1, observed=1.0)
    for model, is_warned in ((one_count(), True), (event_list(), True), (gaussian, False)):
        (row, *_) = bl.validation.classical(bl.from_pymc(model, "s"), "likelihood-ratio")
        assert any("small counts" in note for note in row.notes) == is_warned


def test_the_jeffreys_prior_of_an_event_list_comes_from_toys(tmp_path):
    x = np.linspace(0, 1, 1001)
    peak = stats.norm.pdf(x, 0.5, 0.05)
    likelihood = bl.fit(bl.from_pymc(event_list(), "s", simulate=draw_events))
    grid = np.linspace(0, 40, 401)
    logs = np.log(np.trapezoid(peak**2 / (grid[:, None] * peak + 6), x)) / 2
    exact = likelihood.posterior(lambda s: np.interp(s, grid, logs))
    limit, error = likelihood.posterior("jeffreys").limit(0.95)
    assert limit == pytest.approx(exact.upper_limit(0.95), abs=3 * error)
    assert error < 0.01 * limit
    likelihood.save(tmp_path / "events.nc")
    saved = bl.open_result(tmp_path / "events.nc").posterior("jeffreys")
    assert saved.limit(0.95) == pytest.approx((limit, error), rel=0.01)
    with pytest.raises(bl.NotApplicableError, match="simulate=function"):
        bl.fit(event_list(), poi="s").posterior("jeffreys")


def test_a_count_beside_its_events_needs_a_function():
    events = np.array([0.1, 0.35, 0.52, 0.8, 0.9])
    with pm.Model() as model:
        s = pm.HalfFlat("s")
        pm.Poisson("n", s + 6, observed=len(events))
        shapes = [pm.Normal.dist(0.5, 0.05), pm.Uniform.dist(0, 1)]
        pm.Mixture("x", pt.stack([s, 6]) / (s + 6), shapes, observed=events)
    with pytest.raises(bl.NotApplicableError, match="'n' counts the entries of 'x'"):
        bl.studies.expected_limits(model, poi="s", workers=1)

    def with_count(truth, rng):
        return (drawn := draw_events(truth, rng)) | {"n": len(drawn["x"])}

    forms = bl.from_pymc(model, "s", simulate=with_count), bl.from_pymc(event_list(), "s", simulate=draw_events)
    toys = (toys_of(form, 2.0, 1, True).model(form, 0) for form in forms)
    first, second = (bl.fit(toy).posterior().upper_limit(0.9) for toy in toys)
    assert first == pytest.approx(second, rel=1e-6)

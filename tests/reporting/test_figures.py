import math
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.reporting import figures


def shaded_spans(ax):
    paths = ax.collections[0].get_paths()
    return [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in paths]


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def example(examples_dir, name):
    return bl.fit(bl.load(examples_dir / f"{name}.yaml"))


@pytest.mark.parametrize("sensitivity", [1.0, 1e45, 1e-20])
def test_the_density_is_true_at_the_boundary_in_any_units(sensitivity):
    ax = figures.plot_posterior(bl.fit(bl.Poisson(0, sensitivity=sensitivity)).posterior(), 0.9)
    x, density = ax.lines[0].get_data()
    assert x[0] == ax.get_xlim()[0] == 0
    np.testing.assert_allclose(density / sensitivity, np.exp(-x * sensitivity), rtol=1e-7)
    np.testing.assert_allclose(np.array(shaded_spans(ax)) * sensitivity, [(0, math.log(10))], rtol=1e-7)
    assert "2.31" in legend_of(ax)[1]
    assert [label.get_text() for label in ax.get_xticklabels()][:3] == ["0", "1", "2"]
    assert ax.get_xlabel() == ("mu" if sensitivity == 1 else f"mu [$10^{{{-math.log10(sensitivity):.0f}}}$]")


def test_a_singular_prior_runs_off_the_top_and_leaves_the_rest_readable():
    ax = figures.plot_posterior(bl.fit(bl.Poisson(0)).posterior("inverse-sqrt"))
    x, density = ax.lines[0].get_data()
    assert x[0] == 0 and density[0] > ax.get_ylim()[1]
    assert ax.get_ylim()[1] < 10 * stats.gamma(0.5).pdf(stats.gamma(0.5).median())


def test_an_integer_has_bars_and_its_limit_is_shaded_too(examples_dir):
    ax = figures.plot_posterior(example(examples_dir, "mark2").posterior())
    weights = stats.norm(2.8, 0.6).pdf(np.arange(3, 20))
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches[:3]], weights[:3] / weights.sum(), rtol=1e-6)
    assert [bar.get_facecolor()[:3] != (1, 1, 1) for bar in ax.patches[:3]] == [True, True, False]
    assert "≤ 4" in legend_of(ax)[1]


def test_a_mass_is_shaded_above_its_lower_limit(examples_dir):
    posterior = example(examples_dir, "higgs_mass").posterior()
    assert shaded_spans(figures.plot_posterior(posterior)) == [(posterior.lower_limit(0.95), 110)]


def test_a_narrow_region_in_pieces_is_shaded_in_pieces(examples_dir):
    posterior = example(examples_dir, "kaon_mass").posterior()
    ax = figures.plot_posterior(posterior, 0.6)
    assert len(pieces := posterior.shortest_pieces(0.6)) == 2
    assert shaded_spans(ax) == list(pieces)
    assert "493.66" in [label.get_text() for label in ax.get_xticklabels()]


def test_the_r_function_marks_the_bound_of_the_combination():
    one, both = bl.fit(bl.Poisson(0)), bl.fit(bl.Poisson(0, sensitivity=2))
    ax = figures.plot_r_function({"_a": one, "$b$": one}, combined=both)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert legend_of(ax)[:3] == ["_a", r"\$b\$", "Combined"]
    assert ax.lines[-1].get_xdata() == pytest.approx([math.log(20) / 2])
    x, ratio = ax.lines[1].get_data()
    np.testing.assert_allclose(ratio, np.exp(-x), rtol=1e-7)


def test_minus_two_log_likelihood_of_a_gaussian_is_its_parabola():
    x, height = figures.plot_log_likelihood(bl.fit(bl.Gaussian(5, 2))).lines[0].get_data()
    np.testing.assert_allclose(height, ((x - 5) / 2) ** 2, atol=1e-7)


def test_a_belt_holds_each_counts_interval():
    counts = np.arange(8)
    belt = bl.validation.belt(bl.Poisson(None, 3), counts, method="feldman-cousins")
    ax = figures.plot_belt(counts, {"unified": belt}, bl.Parameter())
    x, upper = ax.lines[1].get_data()
    assert np.interp([0, 6], x, upper) == pytest.approx([1.08, 8.47], abs=0.005)


def test_coverage_is_drawn_with_its_jumps():
    study = bl.validation.coverage(bl.Poisson(None), [0, 5], interval="upper", prior="flat")
    x, percent = figures.plot_coverage(study).lines[0].get_data()
    assert percent[x < math.log(10) - 1e-3] == pytest.approx(100)
    assert percent.min() == pytest.approx(90, abs=0.01)


def test_scans_show_their_limits_contours_and_r_function():
    line = bl.studies.scan({m: bl.Poisson(0, 1, 10 / m) for m in (1, 3, 5, 7)}, axes="m", level=0.9, workers=1)
    np.testing.assert_allclose(figures.plot_scan(line).lines[0].get_ydata(), np.array([1, 3, 5, 7]) * math.log(10) / 10)
    np.testing.assert_allclose(
        figures.plot_r_map(line).lines[0].get_ydata(), np.array([1, 3, 5, 7]) * math.log(20) / 10
    )
    models = {(x, y): bl.Poisson(0, sensitivity=math.exp(x)) for x in (0, 2) for y in (0, 1)}
    plane = bl.studies.scan(models, axes=["x", "y"], level=0.9, expected=False, workers=1)
    assert figures.plot_exclusion(plane).lines[0].get_xdata() == pytest.approx(math.log(math.log(10)))
    with pytest.raises(bl.NotApplicableError, match="two axes"):
        figures.plot_exclusion(line)


def test_only_the_largest_impacts_get_a_row(koto):
    study = bl.studies.impacts(koto, workers=1)
    pulls, changes = figures.plot_impacts(study, most=3)
    assert [label.get_text() for label in pulls.get_yticklabels()] == [row.name for row in study.nuisances[:3]]
    assert [bar.get_width() for bar in changes.containers[0]] == [row.change for row in study.nuisances[:3]]
    assert "3 of 4" in pulls.get_legend().get_title().get_text()


def test_pairs_show_the_chosen_nuisance(koto):
    draws = koto.posterior().draws(draws=100)
    ax = figures.plot_pairs(draws, koto.parameter, ["2021/signal"])
    drawn = np.concatenate([points.get_offsets()[:, 1] for points in ax.collections])
    assert sorted(drawn) == sorted(draws["posterior"]["nuisances"].sel(nuisance="2021/signal").values.ravel())
    with pytest.raises(bl.InputError, match="did you mean '2021/signal'"):
        figures.plot_pairs(draws, koto.parameter, ["2021/signl"])


@pytest.mark.parametrize("style", [None, "CMS", "LHCb"])
def test_labels_fit_the_legend_is_off_the_axes_and_nothing_global_changes(koto, style):
    import matplotlib.pyplot as plt

    before, look = dict(mpl.rcParams), figures.Look(style, "Name Preliminary")
    ax = figures.plot_posterior(koto.posterior(), prior=True, likelihood=True, look=look)
    figures.plot_traces(koto.posterior().draws(draws=50), koto.parameter, [], look=look)
    assert dict(mpl.rcParams) == before and not plt.get_fignums()
    assert not ax.get_legend().get_window_extent().overlaps(ax.bbox)
    needed = ax.figure.get_tightbbox()
    assert (needed.p0 >= 0).all() and (needed.p1 <= ax.figure.get_size_inches()).all()
    assert "Name" in [text.get_text() for text in ax.texts]


def test_the_callers_axes_are_drawn_on_and_returned(koto):
    ax = Figure().subplots()
    assert figures.plot_posterior(koto.posterior(), ax=ax) is ax and ax.lines


@pytest.mark.parametrize("label", [r"$\nonsense$", "$x", "$x^$", r"$\input{x}$"])
def test_a_label_that_does_not_parse_is_named(label):
    posterior = bl.fit(bl.Poisson(0, parameter=bl.Parameter(label=label))).posterior()
    with pytest.raises(bl.InputError, match="does not parse") as error:
        figures.plot_posterior(posterior)
    assert label in str(error.value)


@pytest.mark.parametrize(
    ("command", "suffix", "start"),
    [
        ("poisson --observed 1 --name $x^$ --unit $", "pdf", b"%PDF"),
        ("poisson --observed 1 --prior flat --prior jeffreys", "svg", b"<?xml"),
        ("gaussian --value -1 --sigma 1 --lower 0 --method neyman", "PNG", b"\x89PNG"),
        ("priors {}/katrin.yaml", "pdf", b"%PDF"),
        ("expected {}/neutrino_pdg.yaml", "pdf", b"%PDF"),
        ("impacts {}/koto.yaml", "pdf", b"%PDF"),
        ("coverage {}/neutrino_pdg.yaml --method neyman --interval upper --true 0:50:3 --workers 1", "pdf", b"%PDF"),
        ("scan {}/mass_scan.yaml --no-store --asimov --workers 1", "pdf", b"%PDF"),
    ],
)
def test_commands_plot(examples_dir, tmp_path, command, suffix, start):
    path = tmp_path / f"figure.{suffix}"
    assert main([*(word.format(examples_dir) for word in command.split()), "--plot", str(path)]) == 0
    assert path.read_bytes().startswith(start) and list(tmp_path.iterdir()) == [path]


def test_the_text_modules_import_nothing_slow():
    code = (
        "import sys, bayeslimits.cli.limits, bayeslimits.reporting.render.notebook\n"
        "print(sorted({'matplotlib', 'jinja2', 'pymc'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"

"""Every medium draws on the one view of a result."""

from dataclasses import dataclass

import pytest

import bayeslimits as bl
from bayeslimits.formats import load_points
from bayeslimits.reporting import Table, figures, tables_of
from bayeslimits.reporting.render.notebook import display_html
from bayeslimits.reporting.render.terminal import terminal_text
from bayeslimits.reporting.text.prose import Number, as_text
from bayeslimits.reporting.views import View, view_of


@pytest.fixture(scope="module")
def nothing_seen():
    """The 90% limit under a flat prior is ln 10 = 2.3026."""
    return bl.fit(bl.Poisson(0), levels=[0.9])


def column(table, title):
    return [as_text(row[table.header.index(title)]) for row in table.rows]


@pytest.mark.parametrize(
    ("study", "nearest"),
    [
        (bl.reporting.summarise, "2.303"),
        (lambda found: bl.studies.prior_sensitivity(found, cl=0.9), "2.30"),
        (lambda found: bl.studies.expected_limits(found.model), "2.303"),
    ],
)
def test_a_terminal_rounds_to_the_nearest_digit_and_a_table_outwards(nothing_seen, study, nearest):
    result = study(nothing_seen)
    assert nearest in terminal_text(view_of(result)).split()
    assert "2.31" in map(as_text, tables_of(result)[0].rows[0])
    assert ">2.31<" in display_html(result)


def test_the_table_of_a_scan_never_looks_stronger_than_its_limits(examples_dir):
    scan = bl.studies.scan(load_points([examples_dir / "mass_scan.yaml"]), expected=False, workers=1)
    (table,) = tables_of(scan)
    assert "Expected" not in table.header
    for text, limit in zip(column(table, "Observed"), scan.limits(), strict=True):
        assert limit <= float(text) < 1.02 * limit


def test_a_new_kind_of_result_needs_only_a_view():
    @dataclass
    class Excess:
        sigmas: float
        notes = ("It is local.",)

    @view_of.register(Excess)
    class ExcessView(View):
        def tables(self):
            return [Table.of([{"Sigmas": Number(f"{self.result.sigmas:.1f}")}], ["Sigmas"], "excess")]

    result = Excess(3.14)
    assert tables_of(result)[0].to_csv() == '"Sigmas"\n"3.1"\n'
    for text in (terminal_text(view_of(result)), display_html(result)):
        assert "3.1" in text and "It is local." in text


def test_a_result_is_saved_as_its_usual_figure(nothing_seen, tmp_path):
    figures.save_figure(bl.reporting.summarise(nothing_seen), tmp_path / "result.png")
    figures.save_figure(figures.plot_posterior(nothing_seen.posterior()), tmp_path / "axes.png")
    assert (tmp_path / "result.png").read_bytes() == (tmp_path / "axes.png").read_bytes()


def test_what_has_no_tables_or_figure_is_refused(nothing_seen, tmp_path):
    for thing in (3.0, [], [nothing_seen], nothing_seen):
        with pytest.raises(bl.InputError, match="tables"):
            tables_of(thing)
        with pytest.raises(bl.InputError, match="figure"):
            figures.save_figure(thing, tmp_path / "figure.png")

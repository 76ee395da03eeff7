"""The table of engines, and what each says of a model that it does not suit."""

import pytest

import bayeslimits as bl
from bayeslimits._core import defaults
from bayeslimits.inference.engines.choice import ENGINES


def test_the_command_line_offers_the_engines_of_the_table():
    assert tuple(ENGINES) == defaults.ENGINES


def test_an_engine_that_does_not_suit_says_why():
    with pytest.raises(bl.NotApplicableError, match="needs nuisances"):
        bl.fit(bl.Poisson(3), engine="ensemble")


@pytest.mark.parametrize(("engine", "uses_chains"), [("integrate", False), ("ensemble", True)])
def test_diagnostics_keep_their_type_in_a_saved_result(tmp_path, engine, uses_chains):
    model = bl.Poisson(3, bl.LogNormal(1.2, 0.3), bl.LogNormal(1, 0.1))
    likelihood = bl.fit(model, engine=engine, rtol=0.01)
    likelihood.save(tmp_path / "result.nc")
    saved = bl.open_result(tmp_path / "result.nc").diagnostics
    assert type(saved) is type(likelihood.diagnostics)
    assert (saved.uses_chains, saved.nuisances, saved.rtol) == (uses_chains, 2, 0.01)

"""The pressed bounds of a large model share one further fit."""

import re

import pytest

import bayeslimits as bl
from bayeslimits.studies import binding_bounds
from bayeslimits.studies.outcome import summarise


def test_two_bounds_are_named_from_one_fit(monkeypatch):
    def model(upper):
        channels = [bl.Channel(f"c{i}", 20, 0.1, {"b": bl.LogNormal(20, 2)}) for i in range(20)]
        channels += [bl.Channel(name, 30, 3, {"b": bl.Normal(20, 10, 0, upper)}) for name in ("first", "second")]
        return bl.fit(bl.Experiment(channels), levels=[0.95])

    fits = []
    monkeypatch.setattr(binding_bounds, "fit", lambda *given, **options: fits.append(1) or bl.fit(*given, **options))
    (note,) = (note for note in summarise(model(22)).notes if "bounds of" in note)
    assert len(fits) == 1 and "first" in note and "second" in note
    stated = float(re.search(r"is ([\d.]+) instead", note)[1])
    assert stated == pytest.approx(model(1000).posterior().upper_limit(0.95), rel=0.02)

import os
from pathlib import Path

import pytest
from slow_likelihood import SlowLikelihood


@pytest.fixture(scope="session")
def data_dir():
    """A folder of other people's datacards and workspaces, which cannot be shipped with the project."""
    if not (folder := os.environ.get("BAYESLIMITS_DATA")):
        pytest.skip("set BAYESLIMITS_DATA to a folder with datacards/, pyhf/ and simplified/")
    return Path(folder)


@pytest.fixture(scope="session")
def examples_dir():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def slow_likelihood():
    """`slow_likelihood(counting)` has `expected(values)` and `log_density(values)`."""
    return SlowLikelihood

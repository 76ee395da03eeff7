import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from random_models import random_experiment

import bayeslimits as bl

FORMAT_1 = Path(__file__).parent / "format_1.nc"


def reopened(likelihood, folder):
    likelihood.save(folder / "result.nc")
    return bl.open_result(folder / "result.nc")


@pytest.mark.parametrize(
    "name",
    ["koto.yaml", "datacard.txt", "workspace.json", "higgs_mass.yaml", "katrin.yaml", "kaon_mass.yaml", "mark2.yaml"],
)
def test_a_saved_result_is_whole(tmp_path, examples_dir, name):
    likelihood = bl.fit(bl.load(examples_dir / name))
    again = reopened(likelihood, tmp_path)
    assert again.model == likelihood.model
    assert (again.model.source, again.diagnostics) == (likelihood.model.source, likelihood.diagnostics)
    assert again.posterior().summary() == likelihood.posterior().summary()
    assert again.sensitivity_bounds() == likelihood.sensitivity_bounds()
    assert again.posterior("jeffreys").limit()[0] == pytest.approx(
        likelihood.posterior("jeffreys").limit()[0], rel=1e-7
    )


def test_the_reference_prior_and_joint_draws_survive(tmp_path):
    likelihood = bl.fit(bl.Poisson(3, bl.Gamma(3, 1.5)))
    again = reopened(likelihood, tmp_path)
    assert again.posterior("reference").upper_limit() == pytest.approx(likelihood.posterior("reference").upper_limit())
    assert "nuisances" in again.posterior("jeffreys").draws()["posterior"]
    assert "nuisances" not in again.posterior("normal:40,1").draws()["posterior"]


@pytest.mark.parametrize("own", [lambda: pm.Gamma("mu", 2, 0.5), lambda: pm.Binomial("mu", 9, 0.3)])
def test_a_users_own_prior_survives(tmp_path, own):
    with pm.Model() as model:
        pm.Poisson("n", own() + pm.HalfNormal("b"), observed=3)
    likelihood = bl.fit(model, "mu")
    again = reopened(likelihood, tmp_path).posterior()
    assert again.prior.name == likelihood.posterior().prior.name
    assert (again.upper_limit(), again.mean()) == pytest.approx(
        (likelihood.posterior().upper_limit(), likelihood.posterior().mean())
    )


def test_arviz_opens_it(tmp_path):
    import arviz as az

    likelihood = bl.fit(random_experiment(0))
    likelihood.save(tmp_path / "result.nc")
    summary = az.summary(az.from_netcdf(tmp_path / "result.nc"), var_names=["mu", "nuisances"], round_to="none")
    assert summary.loc["mu", "mean"] == pytest.approx(
        likelihood.posterior().mean(), abs=4 * summary.loc["mu", "mcse_mean"]
    )
    assert "nuisances[efficiency]" in summary.index


def test_a_new_prior_needs_no_pymc():
    script = (
        "import sys; from bayeslimits.cli import main; "
        f"status = main(['run', {str(FORMAT_1)!r}, '--prior', 'jeffreys']); "
        "sys.exit(status or 'pymc' in sys.modules or 'pytensor' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0


def test_format_1_opens():
    """Every later version must pass this with the file as it is."""
    saved = bl.open_result(FORMAT_1)
    fresh = bl.fit(saved.model)
    assert [bin.observed for bin in saved.model.bins] == [3, 0]
    assert saved.parameter.variables[0].name == "root"
    for prior in (None, "flat", "jeffreys"):
        limit, error = saved.posterior(prior).limit(0.9)
        assert limit == pytest.approx(fresh.posterior(prior).upper_limit(0.9), abs=4 * error + 1e-3 * limit)
    assert saved.posterior().draws()["posterior"]["nuisances"].shape == (4, 1000, len(saved.model.floating))


def newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayeslimits_format"] = 2


def without_curve(path):
    with h5py.File(path, "r+") as file:
        del file["curve_0"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: xr.Dataset({"x": ("i", np.ones(2))}).to_netcdf(path, engine="h5netcdf"), "not a bayeslimits"),
        (newer, "format 2"),
        (without_curve, "damaged"),
        (Path.unlink, "no such file"),
    ],
)
def test_other_files_are_refused(tmp_path, spoil, cause):
    (path := tmp_path / "result.nc").write_bytes(FORMAT_1.read_bytes())
    spoil(path)
    with pytest.raises(bl.InputError, match=cause):
        bl.open_result(path)


FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
KILLED = "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize(("trouble", "status"), [(FULL_DISK, 2), (KILLED, -9)], ids=["full disk", "kill"])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, trouble, status):
    (path := tmp_path / "result.nc").write_bytes(b"earlier")
    script = (
        f"import os, resource, signal, sys; from bayeslimits.cli import main; {trouble}; "
        f"sys.exit(main(['run', {str(FORMAT_1)!r}, '--save', {str(path)!r}]))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, path.read_bytes()) == (status, "", b"earlier")

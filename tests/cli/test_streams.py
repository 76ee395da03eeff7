"""The command line as a process of its own, with standard streams that fail or know only ASCII."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
ANALYSIS = "parameter: μ\nchannels: {é: {observed: 3, signal: 1 ± 10%}}\n"
needs_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


def run(line, *, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options):
    command = [sys.executable, "-m", "bayeslimits", *line.split()]
    return subprocess.run(command, stdout=stdout, stderr=stderr, encoding="utf-8", check=False, **options)


@needs_full_disk
@pytest.mark.parametrize("line", ["--version", "run --help", "poisson --observed 3", "poisson --observed 3 --json"])
def test_a_full_disk_is_named(line):
    with Path("/dev/full").open("w") as full:
        done = run(line, stdout=full)
    assert done.returncode == 2
    assert done.stderr == "bayeslimits: error: cannot write to standard output: No space left on device\n"


@needs_full_disk
def test_the_status_survives_a_full_standard_error():
    with Path("/dev/full").open("w") as full:
        assert run("poisson", stderr=full).returncode == 2


@pytest.mark.parametrize("line", ["--help", "poisson --observed 3"])
def test_a_closed_pipe_ends_the_run_quietly(line):
    reading, writing = os.pipe()
    os.close(reading)
    done = run(line, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_output_is_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "a.yaml").write_text(ANALYSIS, "utf-8")
    done = run(f"run {tmp_path}/a.yaml", env=os.environ | ASCII)
    assert (done.returncode, done.stderr) == (0, "")
    assert "é/signal: 1 ± 0.1" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are Unicode in any locale")
def test_a_file_name_that_the_locale_lacks_is_refused_with_a_cure_that_works(tmp_path):
    (tmp_path / "a.yaml").write_text(ANALYSIS + "priors: [table:é.csv]", "utf-8")
    (tmp_path / "é.csv").write_text("0,1\n50,1\n")
    done = run(f"run {tmp_path}/a.yaml", env=os.environ | ASCII)
    assert done.returncode == 2
    assert "set PYTHONUTF8=1" in done.stderr
    assert run(f"run {tmp_path}/a.yaml", env=os.environ | ASCII | {"PYTHONUTF8": "1"}).returncode == 0

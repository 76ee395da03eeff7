"""Whatever is killed on the way, a scan ends with the serial result, to the last digit."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from bayeslimits.cli import main
from bayeslimits.formats import load_points
from bayeslimits.reporting.views import view_of
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.studies import scan

KILLED_AFTER_TWO_POINTS = """
import os, signal, sys
import bayeslimits.cli.scan
from bayeslimits.cli import main

bayeslimits.cli.scan.progress = lambda line: line.startswith("point 2 ") and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def example(examples_dir):
    return examples_dir / "mass_scan.yaml"


@pytest.fixture(scope="module")
def serial(example):
    return scan(example, toys=50, workers=1)


@pytest.mark.slow
def test_a_dask_worker_is_killed(example, serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    points, parent, killed = list(load_points(example)), os.getpid(), tmp_path / "killed"
    recipe = points[2].recipe

    def fatal_once():
        if os.getpid() != parent and not killed.exists():
            killed.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return recipe()

    points[2] = replace(points[2], recipe=fatal_once)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=0, **local) as cluster, distributed.Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--local-directory", str(tmp_path)]
        workers = [subprocess.Popen(command) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            assert scan(points, toys=50, workers=cluster.scheduler_address) == serial
            assert [worker.pid for worker in workers if worker.poll()] == [int(killed.read_text())]
            assert scan(points[:1], toys=50, workers=client).points == serial.points[:1]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_killed_command_resumes(example, serial, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    arguments = ["scan", str(example), "--toys", "50", "--json"]
    command = [sys.executable, "-c", KILLED_AFTER_TWO_POINTS, *arguments, "--workers", "2"]
    assert subprocess.run(command, capture_output=True, timeout=300).returncode == -signal.SIGKILL
    assert main([*arguments, "--workers", "1"]) == 0
    text, progress = capsys.readouterr()
    assert "2 of 6 points are already in" in progress and progress.count("done") == 4
    assert json.loads(text) == plain(view_of(serial).json())

"""Tasks are local functions, since a worker cannot import this file."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.parallel import tasks
from bayeslimits.parallel.tasks import completed, cores

# No __main__ guard. Each worker says so once it is busy, and holds the pipes open for as long as it lives.
BUSY_SCRIPT = """
import os, time
from bayeslimits.parallel.tasks import completed
try:
    list(completed(lambda _: (os.write(1, b"busy\\n"), time.sleep(600)), range(4), 2))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("choice", [None, 1, 2])
def test_every_task_is_done_once(choice):
    offset = 3
    assert sorted(completed(lambda x: x * x + offset, range(7), choice)) == [(x, x * x + 3) for x in range(7)]
    assert list(completed(abs, [], choice)) == []


def test_a_callers_executor_is_used_and_left_running():
    with ThreadPoolExecutor(2, "callers") as executor:
        names = [name for _, name in completed(lambda _: threading.current_thread().name, range(3), executor)]
        assert [name[:7] for name in names] == ["callers"] * 3
        assert executor.submit(abs, -1).result() == 1


def test_short_work_stays_in_this_process(monkeypatch):
    monkeypatch.setattr(tasks, "_WORK_FIRST_SECONDS", 1e9)
    assert {pid for _, pid in completed(lambda _: os.getpid(), range(5))} == {os.getpid()}


def test_long_work_is_shared_before_the_first_task_ends(monkeypatch, tmp_path):
    monkeypatch.setattr(tasks, "cores", lambda: 2)
    monkeypatch.setattr(tasks, "_WORK_FIRST_SECONDS", 0)
    monkeypatch.setattr(tasks, "_WORTH_PROCESSES_SECONDS", 0)

    def task(number):
        if number:
            (tmp_path / "begun").touch()
        for _ in range(6000):
            if (tmp_path / "begun").exists():
                return os.getpid()
            time.sleep(0.01)
        raise TimeoutError

    pids = dict(completed(task, range(3)))
    assert [pids[number] == os.getpid() for number in range(3)] == [True, False, False]


def test_a_worker_starts_neither_threads_nor_processes():
    def task(_):
        return cores(), {pid for _, pid in completed(lambda _: os.getpid(), range(2), 2)} == {os.getpid()}

    assert list(completed(task, [0], 2)) == [(0, (1, True))]


@pytest.mark.parametrize("choice", [None, 1, 2])
def test_tasks_are_taken_only_as_they_are_needed(choice):
    endless = count()
    results = completed(abs, endless, choice)
    assert len(list(islice(results, 5))) == 5
    results.close()
    assert next(endless) <= 5 + cores() + 2


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(completed(lambda x: 1 / x, [1, 0], 2))


def test_a_dead_worker_costs_only_a_task_that_kills_it_twice(tmp_path):
    def task(name):
        if name == "always" or (name == "once" and not (tmp_path / name).exists()):
            (tmp_path / name).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return name

    results = dict(completed(task, ["a", "once", "always", "b"], 2, lost=str.upper))
    assert "WORKER PROCESS DIED" in results.pop(2)
    assert results == {0: "a", 1: "once", 3: "b"}
    with pytest.raises(NoAnswerError, match="task 1 failed: its worker process died"):
        list(completed(task, ["always"], 2))


@pytest.mark.parametrize("choice", [0, -1, 2.5, True, 10**6, [2]])
def test_bad_workers_are_refused_at_once(choice):
    with pytest.raises(InputError, match="workers must be"):
        completed(abs, [1], choice)


def test_work_that_cannot_be_sent_is_refused():
    with pytest.raises(InputError, match="cannot be sent to another process"):
        list(completed(id, [threading.Lock()], 2))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"bayeslimits\[dask\]"):
        list(completed(abs, [1], "unused"))


def test_a_scheduler_that_does_not_answer_is_bad_input(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(tasks, "_CONNECTION_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            list(completed(abs, [1], f"tcp://127.0.0.1:{silent.getsockname()[1]}"))


@pytest.mark.parametrize("address", ["", "foo://127.0.0.1:1", "127.0.0.1:abc"])
def test_a_malformed_address_is_bad_input(address):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="tcp://HOST:8786"):
        list(completed(abs, [1], address))


def test_a_cluster_without_workers_is_announced_and_its_end_is_no_hang():
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with distributed.LocalCluster(**local) as cluster, pytest.raises(NoAnswerError, match="scheduler"):
        list(completed(abs, [1], cluster.scheduler_address, progress=lambda _: cluster.close()))


@pytest.fixture
def busy_script(tmp_path):
    (script := tmp_path / "script.py").write_text(BUSY_SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job inherits an ignored Ctrl-C, which a handler here undoes for the child.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, script], start_new_session=True, **pipes) as process:
        signal.signal(signal.SIGINT, before)
        try:
            assert [process.stdout.readline() for _ in range(2)] == ["busy\n"] * 2
            yield process
        finally:
            process.kill()


def test_ctrl_c_ends_the_workers_quietly(busy_script):
    os.killpg(busy_script.pid, signal.SIGINT)
    assert busy_script.communicate(timeout=60) == ("interrupted\n", "")


def test_no_worker_outlives_a_killed_parent(busy_script):
    busy_script.kill()
    assert busy_script.communicate(timeout=60)[0] == ""

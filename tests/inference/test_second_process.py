"""The second process of a long fit changes nothing but the time."""

import multiprocessing
import os
import threading

import pytest
from random_models import random_experiment

import bayeslimits as bl
from bayeslimits.inference.engines.mcmc import hmc_adaptation, second_process
from bayeslimits.inference.engines.mcmc.second_process import SecondProcess


@pytest.fixture
def prompt_second_process(monkeypatch):
    """On any machine a second process starts, and is waited for. Yields the list of those that came up."""
    start, started = SecondProcess.start, []

    def start_and_wait(self):
        start(self)
        if self._latest and not self._latest.exception():
            started.append(self)

    monkeypatch.setattr(second_process, "cores", lambda: 2)
    monkeypatch.setattr(SecondProcess, "start", start_and_wait)
    return started


def test_a_fit_is_the_same_with_and_without_a_second_process(prompt_second_process, monkeypatch):
    def limit():
        return bl.fit(random_experiment(1), engine="ensemble", rtol=0.01).posterior().limit()

    # So small a model would not repay a second process.
    monkeypatch.setattr(hmc_adaptation, "_LONG_ROUND", 0)
    monkeypatch.setattr("bayeslimits.inference.logdensity.density._EACH_STEP", 0)
    shared = limit()
    assert prompt_second_process[0]._latest.result() is not None
    monkeypatch.setattr(second_process, "cores", lambda: 1)
    assert limit() == shared
    assert len(prompt_second_process) == 1


def test_the_work_of_a_dead_process_is_done_here(prompt_second_process):
    helper, here = SecondProcess(10), os.getpid()
    helper.start()
    try:
        assert len(set(helper.map(lambda *_: os.getpid(), [1, 2]))) == 2
        for _ in range(2):
            assert helper.map(lambda a, b: a + b if os.getpid() == here else os._exit(1), [1, 2]) == [11, 12]
    finally:
        helper.close()


def test_what_cannot_be_sent_stays_here(prompt_second_process):
    helper = SecondProcess(threading.Lock())
    helper.start()
    assert helper.map(lambda *_: os.getpid(), [1, 2]) == [os.getpid()] * 2


def test_a_worker_of_a_pool_starts_no_second_process(prompt_second_process, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    SecondProcess(0).start()
    assert not prompt_second_process

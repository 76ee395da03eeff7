"""The progress bar of a terminal, the lines of a log, and the cores that a command may use."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from bayeslimits._core.progress import Step, counted
from bayeslimits.cli import main, streams
from bayeslimits.cli.parser import build_parser
from bayeslimits.parallel.tasks import cores

WORK = """
from bayeslimits._core.progress import Step, counted
from bayeslimits.cli.streams import progress, write_output
progress(Step("tuning [/bold] chains"))
list(counted(range(30), 30, "fits", progress))
progress("a message to keep")
progress(Step("one more round"))
write_output("the result\\n")
"""


def screen_after(output):
    """The lines that a terminal shows in the end, from the few control codes that a bar uses."""
    lines, row = [""], 0
    for piece in re.split(r"(\x1b\[[0-9;?]*[A-Za-z]|\r|\n)", output):
        if piece == "\n":
            row += 1
            lines += [""] * (row == len(lines))
        elif piece == "\x1b[1A":
            row -= 1
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[row] += piece
    return [line for line in lines if line]


def test_a_terminal_shows_one_bar_and_keeps_only_messages_and_the_result():
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([sys.executable, "-c", WORK], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    assert "tuning [/bold] chains" in output.decode() and "17 of 30 fits are done" in output.decode()
    assert screen_after(output.decode()) == ["bayeslimits: a message to keep", "the result"]


def test_a_log_gets_a_line_for_each_tenth(capsys):
    assert list(counted(range(5000), 5000, "toys", streams.progress)) == list(range(5000))
    streams.progress(Step("tuning"))
    lines = [f"bayeslimits: {done} of 5000 toys are done" for done in range(0, 5001, 500)]
    assert capsys.readouterr().err.splitlines() == [*lines, "bayeslimits: tuning"]


@pytest.mark.parametrize("line", ["run a", "combine a b", "priors a", "impacts a", "report a --out b", "validate"])
def test_every_command_takes_workers(line):
    assert build_parser().parse_args([*line.split(), "--workers", "3"]).workers == 3


def test_workers_limit_the_cores_of_a_fit(monkeypatch, capsys):
    seen, before = [], cores()
    monkeypatch.setattr("bayeslimits.cli.limits.poisson", lambda _: seen.append(cores()))
    assert [main(["poisson", "--observed", "3", "--workers", number]) for number in ("1", "7", "0")] == [0, 0, 2]
    assert seen == [1, 7] and cores() == before and "the number of workers" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["loguniform", "log-uniform:1,10", "LogUniform", "reciprocal"])
def test_other_names_of_log_flat_lead_to_it(name, capsys):
    assert main(["poisson", "--observed", "3", "--prior", name]) == 2
    assert "did you mean 'log-flat'?" in capsys.readouterr().err

import json
import shlex
from dataclasses import dataclass

import pytest

from bayeslimits.cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def row(self):
        return self.json["results"][0]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, examples_dir):
    """Runs a command line in an empty folder that has the examples in `examples`."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(examples_dir)

    def run(line):
        status = main(shlex.split(line))
        return Finished(status, *capsys.readouterr())

    return run

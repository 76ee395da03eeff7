"""A report that is killed while it writes leaves nothing behind once the next one has run."""

import subprocess
import sys

import pytest

from bayeslimits.reporting.report.folder import write_folder

KILLED = """
import os, sys
from pathlib import Path
from bayeslimits.reporting.report.folder import write_folder
calls, fsync = [], os.fsync
def dying(descriptor):
    calls.append(fsync(descriptor))
    if len(calls) == int(sys.argv[2]):
        os._exit(9)
os.fsync = dying
write_folder(Path(sys.argv[1]), {"page": b"killed", "figures/a": b"killed", "extra/b": b"killed"})
"""


@pytest.mark.parametrize("moment", [2, 4, 6, 8])
def test_the_next_report_clears_up_after_a_killed_one(tmp_path, moment):
    """Up to the fourth moment it writes scratch files, and from then on it puts them in place."""
    write_folder(tmp_path, {"page": b"old", "figures/a": b"old"})
    (tmp_path / ".mine.partial").write_bytes(b"mine")
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(moment)], check=False).returncode == 9
    write_folder(tmp_path, {"page": b"new", "figures/a": b"new"})
    left = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert left.pop("manifest.json") and left == {"page": b"new", "figures/a": b"new", ".mine.partial": b"mine"}

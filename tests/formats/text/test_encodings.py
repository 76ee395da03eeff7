"""Text as Excel and Notepad save it on Windows."""

import pytest

import bayeslimits as bl

TABLE = "channel\tobserved\tsignal\tbackground\r\nµµ région\t3\t1.5 ± 0.2\t2.25±0.5\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_a_table_means_the_same_in_each_encoding(tmp_path, encoding):
    (tmp_path / "table.txt").write_bytes(TABLE.encode(encoding))
    model = bl.load(tmp_path / "table.txt")
    assert [(bin.name, bin.observed) for bin in model.bins] == [("µµ région", 3)]
    assert sorted((own.mean, own.sd) for own in model.constraints.values()) == [(1.5, 0.2), (2.25, 0.5)]

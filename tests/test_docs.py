"""The manual's code and the examples run as written, in a copy of the examples' folder."""

import ast
import doctest
import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from bayeslimits.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_code_runs(page):
    names = {}
    for kind, code in BLOCK.findall(page.read_text()):
        if kind == "python":
            exec(code, names)
        elif kind == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not doctest.DocTestRunner().run(session).failed
        else:
            for line in code.splitlines():
                prompt, program, *arguments = shlex.split(line)
                assert (prompt, program) == ("$", "bayeslimits")
                assert main(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("script", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_an_example_script_runs(script, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script])
    runpy.run_path(f"examples/{script}", run_name="__main__")
    assert capsys.readouterr().out


def test_the_notebook_goes_from_counts_to_a_note():
    names, shown = {}, []
    for cell in json.loads(Path("examples/counts_to_note.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            # As in Jupyter, a cell's last expression is displayed.
            *body, last = ast.parse("".join(cell["source"])).body
            is_shown = isinstance(last, ast.Expr)
            exec(ast.unparse(ast.Module(body if is_shown else [*body, last], [])), names)
            shown += [eval(ast.unparse(last), names)] if is_shown else []
    assert [own._repr_png_()[1:4] for own in shown if hasattr(own, "_repr_png_")] == [b"PNG"] * 3
    assert "<table" in shown[1]._repr_html_()
    assert "A search with a control region" in Path("search-note/note.tex").read_text(encoding="utf-8")

"""No module imports itself by way of others. Imports inside functions and under TYPE_CHECKING count too."""

import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parent.parent


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("bayeslimits", cache_dir=None)
    for contract in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]:
        for exception in contract.get("ignored_imports", []):
            importer, imported = exception.split(" -> ")
            graph.remove_import(importer=importer, imported=imported)
    try:
        TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules}).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_only_the_command_line_imports_by_a_string():
    """Such an import is hidden from the test above and from import-linter. Commands are loaded so for a fast start."""
    sources = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob("bayeslimits/**/*.py")}
    hiding = [name for name, text in sources.items() if "import_module" in text or "__import__" in text]
    assert hiding == ["bayeslimits/cli/entry.py"]

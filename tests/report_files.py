"""Writing a short report, and reading back what a report wrote."""

import re

import bayeslimits as bl
from bayeslimits.reporting import write_report
from bayeslimits.reporting.report.write import OPTIONAL_SECTIONS


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def macros_of(folder):
    found = re.findall(r"\\newcommand\{\\bl(\w+)\}\{\\ensuremath\{(.*)\}\}", (folder / "macros.tex").read_text())
    return {name: re.sub(r"\\times10\^\{(.*?)\}", r"e\1", text) for name, text in found}


def brief_report(model, folder, *kept, **options):
    return write_report(bl.fit(model), folder, skip=set(OPTIONAL_SECTIONS) - set(kept), **options)

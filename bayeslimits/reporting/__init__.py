"""Results for people: figures, tables, and the report for a note."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayeslimits.reporting import figures as figures
    from bayeslimits.reporting.figures.style import Look as Look
    from bayeslimits.reporting.report.write import Report as Report
    from bayeslimits.reporting.report.write import write_report as write_report
    from bayeslimits.reporting.text.tables import Table as Table
    from bayeslimits.reporting.views.result_tables import tables_of as tables_of
    from bayeslimits.studies.outcome import Outcome as Outcome
    from bayeslimits.studies.outcome import summarise as summarise

# Names load on first use, so that a plain run does not wait for matplotlib.
_HOME_OF = {
    "Look": "reporting.figures.style",
    "Outcome": "studies.outcome",
    "Report": "reporting.report.write",
    "Table": "reporting.text.tables",
    "summarise": "studies.outcome",
    "tables_of": "reporting.views.result_tables",
    "write_report": "reporting.report.write",
}
__all__ = sorted([*_HOME_OF, "figures"])


def __getattr__(name: str) -> Any:
    if name == "figures":
        return import_module(f"{__name__}.figures")
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"bayeslimits.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__

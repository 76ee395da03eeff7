"""The statistics section of a note: a web page, a LaTeX note, figures, tables and a HEPData submission."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from bayeslimits._core.defaults import DEFAULT_SEED
from bayeslimits._core.progress import Step
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.inference.fit import fit
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.report import data_sections, documents, result_sections, study_sections, systematics_section
from bayeslimits.reporting.report.blind import blind_makers, stand_in
from bayeslimits.reporting.report.folder import check_folder, write_folder
from bayeslimits.reporting.report.hepdata import files_of
from bayeslimits.reporting.report.scan_sections import scan_contents
from bayeslimits.reporting.report.sections import NOT_APPLICABLE, Content, Maker, Request, Section, TooCostly
from bayeslimits.reporting.report.surface_sections import SurfaceSections
from bayeslimits.reporting.text.labels import label_parts
from bayeslimits.reporting.text.prose import as_text
from bayeslimits.reporting.views.as_json import model_json
from bayeslimits.reporting.views.base import Facts, View, view_of
from bayeslimits.results.draw_summary import nuisance_draws
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.joint_outcome import summarise_surface
from bayeslimits.studies.outcome import summarise
from bayeslimits.studies.scans.result import Scan

PAGE, NOTE, MACROS = "report.html", "note.tex", "macros.tex"
_FIT_OPTIONS = ("engine", "rtol", "seed")


@dataclass(frozen=True)
class _Plan:
    """`alone` is the command that makes a section by itself, if there is one."""

    title: str
    make: Maker
    alone: str = ""


_PLANS = {
    "result": _Plan("Result", result_sections.result),
    "inputs": _Plan("Data", data_sections.inputs),
    "methods": _Plan("Method", result_sections.methods),
    "systematics": _Plan("Systematic uncertainties", systematics_section.systematics),
    "fit": _Plan("Goodness of fit", result_sections.fit, "run FILE"),
    "expected": _Plan("Expected limits", study_sections.expected, "expected FILE"),
    "impacts": _Plan("Pulls and impacts", study_sections.impacts, "impacts FILE"),
    "priors": _Plan("Dependence on the prior", study_sections.priors, "priors FILE"),
    "likelihood": _Plan("Likelihood and R-function", result_sections.likelihood, "run FILE --export R.csv"),
    "classical": _Plan("Classical intervals", study_sections.classical, "run FILE --method all"),
    "coverage": _Plan("Coverage", study_sections.coverage),
    "draws": _Plan("Draws and diagnostics", result_sections.draws, "run FILE --save RESULT.nc"),
    "provenance": _Plan("Reproducing this report", result_sections.provenance),
}
_ALWAYS = ("result", "inputs", "methods", "systematics", "provenance")
OPTIONAL_SECTIONS = tuple(key for key in _PLANS if key not in _ALWAYS)


@dataclass(frozen=True)
class Report:
    """What `write_report` wrote.

    Attributes
    ----------
    folder : Path
        Where the report is.
    headline : str
        The result in a sentence or two, as the report opens with it.
    warning : str
        A warning that the model does not fit the data, or else an empty string.
    files : tuple of str
        The files, relative to `folder`.
    missing : mapping
        The reason for each section that is absent, by the section's name.
    """

    folder: Path
    headline: str
    warning: str
    files: tuple[str, ...]
    missing: Mapping[str, str]


@view_of.register(Report)
class _ReportView(View[Report]):
    def __init__(self, result: Report, model: Model | None = None) -> None:
        super().__init__(result)
        self._model = model

    def findings(self) -> Facts:
        report = self.result
        facts = [("Result", report.headline), *[("Warning", report.warning)] * bool(report.warning)]
        facts += [("Page", str(report.folder / PAGE)), ("Note", str(report.folder / NOTE))]
        return facts + [(f"No {key}", reason) for key, reason in report.missing.items()]

    def json(self) -> dict[str, Any]:
        own = {name: getattr(self.result, name) for name in ("headline", "warning", "folder", "files", "missing")}
        return (model_json(self._model) if self._model else {}) | own | {"folder": str(self.result.folder)}


def check_report(
    folder: str | Path, subject: Model | Parameter, skip: Iterable[str] = (), full: Iterable[str] = ()
) -> None:
    """Raise now whatever is already known to be wrong with a report, so that no long fit is wasted."""
    for key in (key for key in (*skip, *(key for key in full if key != "all")) if key not in OPTIONAL_SECTIONS):
        raise unknown("optional section", key, OPTIONAL_SECTIONS)
    for key in set(skip) & set(full):
        raise InputError(f"the section {key} is asked for both in full and not at all")
    parameter, *others = (subject,) if isinstance(subject, Parameter) else (subject.parameter, *subject.parameters)
    for quantity in (parameter, *others):
        label_parts(quantity)
    for variable in parameter.variables:
        label_parts(variable)
    check_folder(Path(folder), (PAGE, NOTE, MACROS))


def write_report(
    likelihood: Likelihood | Surface | Scan | Model,
    folder: str | Path,
    *,
    skip: Iterable[str] = (),
    full: Iterable[str] = (),
    nuisances: Iterable[str] | None = None,
    look: Look = PLAIN,
    point: Sequence[float] | None = None,
    profile: bool = False,
    assume: Mapping[str, float] | None = None,
    model: Model | None = None,
    command: Sequence[str] = (),
    file: str | Path | None = None,
    file_options: Sequence[str] = (),
    progress: Callable[[str], None] | None = None,
    **fit_options: Any,
) -> Report:
    """Write the report of a fit, a blind analysis or a scan, for its priors and levels.

    A failure leaves an earlier report whole, and no file is replaced unless a report wrote it.

    Parameters
    ----------
    likelihood : Likelihood, Surface, Scan or Model
        The result of `fit`, `open_result` or `studies.scan`, or a blind model.
    folder : str or Path
        Where the page, the LaTeX note, the figures, the tables and the HEPData submission go.
    skip : iterable of str
        Sections to leave out: `priors`, `likelihood`, `classical`, `coverage`, `expected`, `impacts`, `fit` or `draws`.
    full : iterable of str
        Sections to compute whatever they cost, or `"all"`.
    nuisances : iterable of str, optional
        Those for the pair and trace plots. The default is the three most correlated with the parameter.
    look : Look
        The figures' style and label.
    point, profile : optional
        For two parameters, as in `plot_regions`.
    assume : mapping, optional
        The true values of free factors for the expected limits, as in `studies.expected_limits`.
    model : Model, optional
        For a scan, the model of its first point, from which the report describes the data and the likelihood.
    command : sequence of str
        The command line that the report gives for reproducing it.
    file : str or Path, optional
        The input, for the commands that make a missing section. The default is the file that the model was read from.
    file_options : sequence of str
        The options that the input is read with, such as `--mass 125`, for those commands.
    progress : callable, optional
        Gets a line of text at each step of a long study.
    **fit_options
        For a blind model, the `engine`, `rtol` and `seed` of `fit`.

    Returns
    -------
    Report
        The headline, the files, and the reason for each section that is missing.
    """
    blind = likelihood.canonical() if isinstance(likelihood, Model) else None
    if not (isinstance(likelihood, Likelihood | Surface | Scan) or (blind and blind.is_blind)):
        kinds = "a result from fit(), open_result() or studies.scan(), or a blind model"
        raise InputError(
            f"a report needs {kinds}, not {'one with data' if blind else f'a {type(likelihood).__name__}'}"
        )
    for name in fit_options.keys() - (_FIT_OPTIONS if blind else ()):
        raise InputError(f"{name!r} is no option of this report; only a blind model takes {', '.join(_FIT_OPTIONS)}")
    skipped, unlimited, tell = _names(skip), _names(full), progress or (lambda _: None)
    if isinstance(likelihood, Scan):
        check_report(folder, likelihood.parameter, skipped, unlimited)
        title = likelihood.title or f"Limits on {likelihood.parameter.as_quoted.name}"
        contents = scan_contents(likelihood, model, look, command).items()
        wanted = [Section(key, _PLANS[key].title, content) for key, content in contents if key not in skipped]
        return _written(Path(folder), title, wanted)
    given = blind or cast(Likelihood, likelihood).model
    check_report(folder, given, skipped, unlimited)
    if blind:
        simulated = stand_in(blind, assume, fit_options.get("seed", DEFAULT_SEED))
        likelihood = fit(simulated, progress=progress, **fit_options)
    joint = summarise_surface(likelihood) if isinstance(likelihood, Surface) else None
    outcome = joint.beliefs[0].marginals[0] if joint else summarise(cast(Likelihood, likelihood))
    chosen = _names(nuisances or ()) or None
    known = nuisance_draws(outcome.beliefs[0].draws, given.parameter)
    for name in (name for name in chosen or () if name not in known):
        raise unknown("nuisance", name, known)
    in_full = frozenset(OPTIONAL_SECTIONS if "all" in unlimited else unlimited)
    request = Request(outcome, look, in_full, chosen, tuple(command), tell, blind, assume)
    makers, names = {key: plan.make for key, plan in _PLANS.items()}, given.parameter.as_quoted.name
    if joint:
        own = SurfaceSections(joint, request, point, profile)
        makers, names = {key: own.maker(key) for key in _PLANS}, " and ".join(joint.surface.model.names)
    elif blind:
        makers = blind_makers(makers)
    path = file or (given.source and given.source.path)
    # No command is offered for a file that is not there, nor one that would open the data of a blind analysis.
    typed = shlex.join([str(path), *file_options]) if path and Path(path).is_file() and not blind else ""
    sections = []
    for done, key in enumerate(_PLANS):
        tell(Step(f"writing the section {key}", done, len(_PLANS)))
        sections.append(_section(key, makers[key], request, typed, is_skipped=key in skipped))
    return _written(Path(folder), given.title or f"Bayesian analysis of {names}", sections)


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def _section(key: str, make: Maker, request: Request, file: str, *, is_skipped: bool) -> Section:
    plan = _PLANS[key]
    if key in _ALWAYS:
        return Section(key, plan.title, make(request))
    command = f"bayeslimits {plan.alone.replace('FILE', file)}" if plan.alone and file else ""
    if is_skipped:
        return Section(key, plan.title, Content(), "Left out on request.", command)
    try:
        return Section(key, plan.title, make(request))
    except TooCostly as error:
        again = shlex.join([*request.command, "--full", key]) if request.command else f"write_report(..., full={key!r})"
        reason, command = f"Too costly by default: {error}. Ask for it with --full {key}.", again
    except NotApplicableError as error:
        reason, command = f"{NOT_APPLICABLE}: {str(error).rstrip('.')}.", ""
    except (InputError, NoAnswerError) as error:
        reason, command = f"No answer: {str(error).rstrip('.')}.", ""
    return Section(key, plan.title, Content(), reason, command)


def _written(folder: Path, title: str, sections: Sequence[Section]) -> Report:
    """Open the result with what the other sections add to it, and write all of them but the empty ones."""
    first, *others = (section for section in sections if section.missing or any(vars(section.content).values()))
    lead, *rest = first.content.paragraphs
    headline = lead, *((" ", section.content.summary) for section in others if section.content.summary)
    sections = [replace(first, content=replace(first.content, paragraphs=[headline, *rest])), *others]
    files = _files(title, sections)
    write_folder(folder, files)
    missing = MappingProxyType({section.key: section.missing for section in sections if section.missing})
    return Report(folder, as_text(headline), first.content.warning, tuple(files), missing)


def _files(title: str, sections: Sequence[Section]) -> dict[str, bytes]:
    records = {file: record for section in sections for file, record in section.content.records.items()}
    method = next(section.content.paragraphs[0] for section in sections if section.key == "methods")
    hepdata = files_of(records, method) if records else {}
    texts = {
        PAGE: documents.page(title, sections),
        NOTE: documents.note(title, sections),
        MACROS: documents.macros(sections),
        **{f"hepdata/{name}": text for name, text in hepdata.items()},
    }
    for table in (table for section in sections for table in section.content.tables):
        forms = {"tex": table.to_latex(), "md": table.to_markdown(), "csv": table.to_csv()}
        texts |= {f"tables/{table.name}.{kind}": text for kind, text in forms.items()}
    # A file's name on the command line need not be valid Unicode.
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for figure in (figure for section in sections for figure in section.content.figures):
        files |= {f"figures/{figure.name}.{kind}": content for kind, content in figure.files.items()}
    return files

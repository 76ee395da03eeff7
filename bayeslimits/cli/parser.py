"""Every command and option. Values stay text here, so that `--help` imports nothing slow."""

import re
from argparse import Action, ArgumentParser, Namespace
from typing import Any, NoReturn

from bayeslimits._core.defaults import DEFAULT_SEED, ENGINES, METHODS, SCAN_METHODS, SHAPES
from bayeslimits.cli.streams import write_output
from bayeslimits.errors import InputError

_FILE = (
    "an analysis file (YAML), channel table (CSV), Combine datacard, pyhf workspace, HistFactory XML, HEPData table, "
    "simplified likelihood"
)
_PRIORS = (
    "flat (default), log-flat, inverse-sqrt, power:K, jeffreys, reference, or a proper one such as gamma:2,0.5, "
    "half-normal:2 or log-flat:0.01,100; flat@sqrt is flat in the root; may be repeated. With two "
    "parameters, NAME=P is for one of them, and joint:FORMULA is a density of both"
)
_ON_A_CLUSTER = ("expected", "impacts", "scan", "coverage")
"""The commands whose work is many independent fits."""


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # argparse takes -3e-21 and -inf for options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
        self.register("action", None, _Once)

    def print_help(self, file: Any = None) -> None:
        write_output(self.format_help())

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


class _Once(Action):
    """Stores a value, and refuses a second one that would silently replace it."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        if self.dest in (given := vars(namespace).setdefault("given", set())):
            parser.error(f"{option} is given twice")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


class _Twice(Action):
    """Stores a value, and a second one for a second parameter under `second_` and the option's name."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        given = vars(namespace).setdefault("given", set())
        if (name := f"second_{self.dest}" if self.dest in given else self.dest) in given:
            parser.error(f"{option} is given three times, and there can be at most two parameters of interest")
        given.add(name)
        setattr(namespace, name, values)


class _Version(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        from importlib.metadata import version

        write_output(f"bayeslimits {version('bayeslimits')}\n")
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="bayeslimits",
        description="Bayesian limits for physics counting experiments.",
        epilog="Exit status 0: a result. 2: bad input. 3: no trustworthy answer exists.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    def command(handler: str, summary: str, *groups: Any) -> None:
        """`handler` is a module of this package, and its function that has the command's name."""
        _, name = handler.split(".")
        own = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        own.set_defaults(handler=handler)
        for add in groups:
            add(own)
        _workers(own, can_use_cluster=name in _ON_A_CLUSTER)
        own.add_argument("--json", action="store_true", help="print strict JSON and nothing else")

    limits, study = (_belief, _engine, _limits, _plot), (_file, _belief, _engine)
    command("limits.poisson", "a limit from one count", _poisson, _naming, *limits)
    command("limits.gaussian", "a limit from a Gaussian measurement", _gaussian, _naming, *limits)
    command("limits.run", "a limit from a file or a saved result", _file, *limits, _regions)
    command("limits.combine", "a limit from several experiments", _combine, _completing, *limits, _regions)
    command("studies.priors", "how the limit depends on the prior", *study, _priors, _plot)
    command("studies.expected", "the limits to expect, with bands", *study, _expected, _plot)
    command("studies.impacts", "what each nuisance does to the limit", *study, _impacts, _plot)
    command("scan.scan", "limits over many signal points", _scan, _reading, _belief, _engine, _plot)
    command("validation.coverage", "how often an interval covers", _file, _belief, _coverage, _plot)
    command("report.report", "figures, tables and a page for a note", *study, _report, _scan_options, _regions)
    command("validation.validate", "recompute the published figures", _validate)
    return parser


def _poisson(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--observed", required=True, metavar="N", help="the number of events")
    add("--background", metavar="X[+-E]", help="expected background events, as 1.2, 1.2+-0.3 or 1.2+-10%%")
    add("--sideband", metavar="N", help="instead: the events in a sideband, or off region")
    add("--tau", metavar="T", help="how many times larger the sideband is")
    add("--alpha", metavar="A", help="instead of --tau: the exposure on over the exposure off, which is 1 / tau")
    add("--background-prior", metavar="P", help="before the sideband: flat (default), jeffreys, log-flat or power:K")
    add("--sensitivity", metavar="X[+-E]", default="1", help="signal events per unit of the parameter (default 1)")
    add("--background-shape", choices=SHAPES, help="the prior that +- stands for (default lognormal)")
    add("--sensitivity-shape", choices=SHAPES, help="the same for the sensitivity")
    add("--sensitivity-floor", metavar="X", help="the least value of a normal sensitivity, in its own units")


def _gaussian(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--value", required=True, metavar="X", help="the measured value")
    add("--sigma", required=True, metavar="S", help="its error, or unequal errors as +0.9-1.1")
    add("--lower", metavar="X", default="-inf", help="a physical lower bound")
    add("--upper", metavar="X", default="inf", help="a physical upper bound")
    add("--integer", action="store_true", help="the true value is a whole number")


def _naming(parser: ArgumentParser) -> None:
    parser.add_argument("--name", default="mu", help="the parameter's name (default mu)")


def _file(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"{_FILE} or saved result")
    _reading(parser)


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--measurement", metavar="NAME", help="a workspace's measurement (default: its first)")
    add("--patchset", metavar="FILE", help="signal patches for a background-only workspace")
    _completing(parser)


def _completing(parser: ArgumentParser) -> None:
    """What an input may need in order to be complete, and the choice of its parameters."""
    add = parser.add_argument
    add("--poi", action=_Twice, metavar="NAME", help="another parameter of interest; give it twice for two")
    help_ = "hold a nuisance, a free factor or a strength at a value; NAME may be a pattern; may be repeated"
    add("--set", action="append", metavar="NAME=VALUE", help=help_)
    help_ = "scale the signal samples that match by a strength of their own; may be repeated"
    add("--map", action="append", metavar="CHANNEL/SAMPLE=NAME", help=help_)
    help_ = "a JSON patch for a workspace, which may be repeated; with --patchset, the name of one of its patches"
    add("--patch", action="append", metavar="FILE", help=help_)
    add("--mass", action="append", metavar="M", help="a datacard's $MASS; a scan takes several, as 120,125,130")
    add("--keyword", action="append", metavar="WORD=VALUE", help="a datacard's $WORD; may be repeated")
    add("--covariance", metavar="FILE", help="the background's covariance, for a HEPData table of yields")
    add("--table", action="append", dest="tables", metavar="FILE", help="a further table of yields; may be repeated")
    help_ = "the column that is observed, background, signal, third_moment or covariance; may be repeated"
    add("--column", action="append", metavar="ROLE=NAME", help=help_)


def _belief(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--prior", action="append", metavar="P", help=_PRIORS)
    add("--cl", action="append", metavar="L", help="a level, as 0.9, 90%% or 1sigma; may be repeated")
    help_ = "the parameter's range; two parameters share it, unless it is given twice"
    add("--range", action=_Twice, nargs=2, metavar=("LO", "HI"), help=help_)
    add("--seed", type=int, metavar="N", default=DEFAULT_SEED, help=f"for all random numbers (default {DEFAULT_SEED})")


def _engine(parser: ArgumentParser) -> None:
    help_ = "auto takes the cheapest that passes its checks"
    parser.add_argument("--engine", choices=ENGINES, default="auto", help=help_)
    parser.add_argument("--rtol", metavar="X", help="the relative error to aim for (default 0.001)")


def _limits(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", action="append", choices=[*METHODS, "all"], metavar="M", help=f"{', '.join(METHODS)} or all")
    add("--quote", action="append", metavar="V", help="also quote the result in sqrt, square, log, inverse or power:K")
    add("--bayes-factor", action="store_true", help="add the odds for a signal; the prior must be proper")
    add("--save", metavar="RESULT.nc", help="save the result, to apply other priors later")
    add("--export", metavar="R.csv", help="write the R-function as a table that combine reads")


def _plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="write a figure (.pdf, .png or .svg)")
    _labels(parser)


def _labels(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("labels").add_argument
    add("--labels", metavar="FILE", help="a YAML file of names, colours and groups, and of a scan's cross-sections")
    add("--title", metavar="TEXT", default="", help="the title of the result")
    add("--parameter-label", metavar="TEXT", default="", help=r"the parameter's name in figures, as '$\sigma$'")
    add("--unit", default="", help="the parameter's unit")
    add("--style", metavar="NAME", help="an experiment's style from mplhep: ALICE, ATLAS, CMS, DUNE or LHCb")
    add("--label", metavar="TEXT", default="", help="an experiment's label for the figures, as 'CMS Preliminary'")


def _regions(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--point", nargs=2, metavar=("X", "Y"), help="with two parameters: a reference point, such as a theory's")
    add("--profile", action="store_true", help="with two parameters: draw the profile likelihood's contours too")


def _combine(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="inputs, saved results, or CSV tables of R or -2lnL")
    add("--shared", action="append", metavar="NAME", help="a systematic that is one and the same; * for all")
    add("--independent", action="append", metavar="NAME", help="a systematic that only has the same name; * for all")


def _priors(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--nuisances", action="store_true", help="also vary the nuisances' priors, which takes a fit for each change")
    add("--power-scaling", action="store_true", help="add ArviZ's power-scaling check")


def _expected(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--toys", type=int, metavar="N", help="use this many toys (default: an exact sum where possible, else 1000)")
    add("--asimov", action="store_true", help="the quick form, from the Asimov data set")
    add("--signal", metavar="X", help="inject a signal: the parameter's true value")
    add("--blind", action="store_true", help="never read the signal regions' counts")
    _assume(parser)


def _assume(parser: ArgumentParser) -> None:
    help_ = "a free factor's true value, in place of the fitted one; NAME may be a pattern; may be repeated"
    parser.add_argument("--assume", action="append", metavar="NAME=VALUE", help=help_)


def _impacts(parser: ArgumentParser) -> None:
    help_ = "fix each nuisance at its stated value (default) or at its posterior median"
    parser.add_argument("--fix-at", choices=("nominal", "posterior"), default="nominal", help=help_)


def _workers(parser: ArgumentParser, *, can_use_cluster: bool) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--workers", type=int, metavar="N", help="the cores to use (default: all of them, if the work is long)")
    if can_use_cluster:
        add("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run on instead")


def _scan(parser: ArgumentParser) -> None:
    help_ = "several inputs, or one with a scan, a --patchset or several masses"
    parser.add_argument("files", nargs="+", metavar="FILE", help=help_)
    _scan_options(parser)


def _scan_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help_ = "bayes (default), asymptotic-cls, or all for both; may be repeated"
    add("--method", action="append", choices=[*SCAN_METHODS, "all"], metavar="M", help=help_)
    add("--threshold", metavar="X", default="1", help="a point is excluded where its limit rules this out (default 1)")
    add("--toys", type=int, metavar="N", help="toys for each point (default: an exact sum where possible, else 1000)")
    add("--asimov", action="store_true", help="quick expected limits, from the Asimov data set")
    add("--no-expected", action="store_true", help="only the observed limits")
    add("--blind", action="store_true", help="only the expected limits; never read the signal regions' counts")
    add("--save", metavar="SCAN.nc", help="save the limits as an xarray Dataset")
    _assume(parser)
    storing = parser.add_mutually_exclusive_group().add_argument
    storing("--store", metavar="DIR", help="where finished points are kept (default ~/.cache/bayeslimits/scans)")
    storing("--no-store", action="store_true", help="compute every point, and keep none")


def _coverage(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help_ = "the kind of interval; bound is the sensitivity bound"
    add("--interval", required=True, choices=("upper", "lower", "central", "shortest", "bound"), help=help_)
    add("--true", required=True, metavar="START:STOP:POINTS", help="the true values of the parameter")
    add("--method", action="append", choices=METHODS, metavar="M", help=f"{', '.join(METHODS)}; may be repeated")
    add("--toys", type=int, metavar="N", help="toys for each true value (default: exact where possible)")
    add("--average", action="store_true", help="draw the true nuisances from their priors")
    _assume(parser)


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="the further points of a scan")
    add("--out", required=True, metavar="DIR", help="the folder to write to")
    sections = "priors, likelihood, classical, coverage, expected, impacts, fit or draws; may be repeated"
    add("--skip", action="append", metavar="SECTION", help=f"leave a section out: {sections}")
    add("--full", action="append", metavar="SECTION", help="compute a section whatever it costs; all for every one")
    add("--nuisance", action="append", metavar="NAME", help="a nuisance for the pair and trace plots; may be repeated")
    _labels(parser)


def _validate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--skip-nuts", action="store_true", help="leave out the nuts engine, which takes most of the time")
    add("--seed", type=int, metavar="N", default=DEFAULT_SEED, help=f"for chains and toys (default {DEFAULT_SEED})")

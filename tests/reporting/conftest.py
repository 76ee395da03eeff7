import os
import shutil
import subprocess

import pytest

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Scale
from bayeslimits.models.structure import Bin, Nuisance

HOSTILE = ("<script>alert(1)</script>", "a_b & 50%", r"\input{x}", "=1+1", "$x^$ #{~}", "[éЖ]|*")


def program(*names):
    """A program's path. Without it a test is skipped, except in CI, which must have them all."""
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


@pytest.fixture(scope="session")
def compile_latex():
    """Compiles a document in its folder, and gives the text of the PDF and the names of the files that LaTeX read."""
    pdflatex, pdftotext = program("pdflatex"), program("pdftotext")

    def compiled(path):
        options = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "-recorder"]
        run = subprocess.run([pdflatex, *options, path.name], cwd=path.parent, capture_output=True, timeout=120)
        log = run.stdout.decode(errors="replace")
        assert run.returncode == 0, log[-2000:]
        assert "Overfull \\hbox" not in log
        text = subprocess.run([pdftotext, path.with_suffix(".pdf"), "-"], capture_output=True, check=True).stdout
        return " ".join(text.decode().split()), path.with_suffix(".fls").read_text()

    return compiled


@pytest.fixture(scope="session")
def rendered_dom(tmp_path_factory):
    """The document that Chromium has built once a page has loaded."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def dom(path):
        profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
        command = [chromium, *flags.split(), profile, path.as_uri()]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()

    return dom


@pytest.fixture(scope="session")
def koto(examples_dir):
    return bl.fit(bl.load(examples_dir / "koto.yaml"))


@pytest.fixture(scope="session")
def koto_report(examples_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("koto")
    assert main(["report", str(examples_dir / "koto.yaml"), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def hostile_names():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile_report(tmp_path_factory):
    """Every name that a user can choose is markup in some medium."""
    script, text, command, formula, dollars, foreign = HOSTILE
    model = Counting(
        tuple(Bin(name, 2) for name in HOSTILE),
        tuple(Sample(bin, name, 1.0, name == formula) for bin in range(len(HOSTILE)) for name in (formula, text)),
        tuple(Nuisance(name, bl.LogNormal(1, 0.2)) for name in (formula, dollars)),
        (Scale(formula, (1, 3)), Scale(dollars, (0, 2))),
        parameter=bl.Parameter(command, unit=dollars, variables=(bl.Variable(script, 0.5, unit=text),)),
        title=f"{script} {command} {foreign}",
        notes=(f"{foreign} {script}\n\n{command}",),
        levels=(0.9,),
    )
    folder = tmp_path_factory.mktemp("hostile")
    options = {"skip": ["coverage", "expected"], "command": ["bayeslimits", *HOSTILE]}
    bl.reporting.write_report(bl.fit(model), folder, **options)
    return folder

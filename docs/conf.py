"""Sphinx's settings. The source folder is the repository's root, so that one link works both there and in the site."""

import re
import shutil
from importlib.metadata import version as version_of

from pygments.lexers import TextLexer

import bayeslimits

project = "bayeslimits"
release = version_of(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/reference/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
# Dashes only: curly quotes would spoil the strings that the reference lists.
smartquotes_action = "D"

# Docstrings mark code with single backticks.
default_role = "literal"
# Inherited members are shown, except for those of these bases.
autodoc_default_options = {"members": True, "show-inheritance": True, "inherited-members": "Model,Prior,BaseException"}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
add_module_names = False
python_maximum_signature_line_length = 80
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
# Listed as parameters are, since only that style lets two names share an entry.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "furo"
html_title = project
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False

PUBLIC = {*bayeslimits.__all__, *bayeslimits.priors.__all__}
LINK_IN_TABLE = re.compile(r"^\| \[.*?\]\(([\w/-]+)\.md\)", re.MULTILINE)


def add_contents(app, page, source):
    """The tables of pages in the README and in the API guide are the site's menu, so no page needs Sphinx's syntax."""
    if page in (root_doc, "docs/api"):
        pages = LINK_IN_TABLE.findall(source[0]) + ["CHANGELOG"] * (page == root_doc)
        source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def tidy_signature(app, what, name, member, options, signature, returns):
    """Sphinx cannot parse the `<factory>` that a dataclass shows as a default."""
    return signature and signature.replace("<factory>", "..."), returns


def show_public_base(app, name, member, options, bases):
    """Name the nearest base that a reader can look up, in place of a private one."""
    bases[:] = [next(base for base in member.__mro__[1:] if base.__name__ in PUBLIC or base.__module__ == "builtins")]


def add_files(app, error):
    """A web server looks for `index.html`, and the README names its figures in HTML, which Sphinx does not follow."""
    if not error and app.builder.name == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")
        shutil.copytree(app.srcdir / "docs/figures", app.outdir / "docs/figures", dirs_exist_ok=True)


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_contents)
    app.connect("autodoc-process-signature", tidy_signature)
    app.connect("autodoc-process-bases", show_public_base)
    app.connect("build-finished", add_files)

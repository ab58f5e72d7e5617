"""MkDocs hooks, so that the same Markdown works on a git host and in the site.

The site gains the README, the changelog and the notebooks, which lie outside docs/. Equations are
converted to MathML, which needs no script. The API reference is listed from the package's stub.
"""

import ast
import posixpath
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
OUTSIDE_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
API_MARKER = "<!-- The public names are inserted here. -->"
API_SECTIONS = {
    "workflows": "Commands and their results",
    "scenario": "Scenarios",
    "schedule": "Schedules and protocols",
    "formats": "Files",
    "physics": "Physics",
    "forward": "Tissue and signal models",
    "design": "Design",
    "estimators": "Estimators",
}
"""The heading for each subpackage's public names. The rest are listed under "Other"."""


def on_config(config: MkDocsConfig) -> None:
    """Render ```math blocks, as git hosts do."""
    fence = {"name": "math", "class": "math", "format": _mathml}
    config.mdx_configs["pymdownx.superfences"] = {"custom_fences": [fence]}


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the files outside docs/ that the pages link to."""
    notebooks = [f"notebooks/{path.name}" for path in ROOT.glob("notebooks/*.ipynb")]
    for path in [*OUTSIDE_PAGES, *notebooks]:
        files.append(File.generated(config, _site_path(path), abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point relative links at their targets in the site, and fill in the API reference."""
    folder = "" if page.file.src_uri in OUTSIDE_PAGES.values() else "docs"

    def relink(link: re.Match[str]) -> str:
        return _site_path(posixpath.normpath(posixpath.join(folder, link[0])))

    markdown = re.sub(r"(?<=\]\()[\w./-]+(?=[#)])", relink, markdown)
    return markdown.replace(API_MARKER, _api_reference())


def _site_path(repository_path: str) -> str:
    return OUTSIDE_PAGES.get(repository_path, repository_path.removeprefix("docs/"))


def _mathml(source: str, *_: object, **__: object) -> str:
    # Git hosts need `aligned`, which the converter knows as `align*`.
    return f"<div>{convert(source.replace('{aligned}', '{align*}'), display='block')}</div>"


def _api_reference() -> str:
    """One mkdocstrings directive for each name that __init__.pyi exports."""
    stub = ast.parse((ROOT / "autoprotocol" / "__init__.pyi").read_text(encoding="utf-8"))
    titles = [*API_SECTIONS.values(), "Other", "Subpackages"]
    sections: dict[str, list[str]] = {title: [] for title in titles}
    for node in stub.body:
        if isinstance(node, ast.ImportFrom) and not node.module:
            sections["Subpackages"] += [f"::: autoprotocol.{x.name}" for x in node.names]
        elif isinstance(node, ast.ImportFrom):
            title = API_SECTIONS.get(node.module.partition(".")[0], "Other")
            sections[title] += [f"::: autoprotocol.{node.module}.{x.name}" for x in node.names]
    return "\n\n".join(
        "\n\n".join([f"## {title}", *entries]) for title, entries in sections.items() if entries
    )

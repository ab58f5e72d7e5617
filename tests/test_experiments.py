"""The experiments and the notebooks use only the public names."""

import ast
import inspect
import json
import re
import runpy
from pathlib import Path

import pytest

import autoprotocol

ROOT = Path(__file__).parents[1]
FILES = sorted([*ROOT.glob("experiments/**/*.py"), *ROOT.glob("notebooks/*.ipynb")])
RIVALS = ("bm4d", "bmctool", "mrtwo", "skimage", "torch")
SCRIPTS = sorted(ROOT.glob("experiments/*.py"))


def private_names(source):
    """The dotted names that this code takes from the package, and that are not public."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(str(module), aliases):
                names += [f"{module}.{alias.name}" for alias in aliases]
            case ast.Attribute(ast.Name("autoprotocol"), name) if not name.startswith("__"):
                names.append(f"autoprotocol.{name}")
            case ast.Constant(str(text)):  # code for a child process
                names += re.findall(r"\bautoprotocol\.\w+", text)
    return [name for name in names if name.startswith("autoprotocol.") and not is_public(name)]


def is_public(name):
    """Whether each part of the name is in the `__all__` of the module before it."""
    member = autoprotocol
    for part in name.split(".")[1:]:
        if part not in getattr(member, "__all__", ()):
            return False
        member = getattr(member, part)
    return True


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_nothing_private_is_imported(path):
    source = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = (cell for cell in json.loads(source)["cells"] if cell["cell_type"] == "code")
        source = "\n".join("".join(cell["source"]) for cell in cells)
    assert private_names(source) == []


@pytest.mark.parametrize(
    "source",
    [
        "import autoprotocol.design.bound",
        "from autoprotocol import design",
        "from autoprotocol.design.bound import cramer_rao_bound",
        "from autoprotocol.inference.least_squares import Linearization",
        "autoprotocol.design.bound.cramer_rao_bound()",
    ],
)
def test_a_private_import_is_noticed(source):
    assert private_names(source)


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_an_experiment_imports_and_its_calls_fit_the_public_signatures(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    try:
        runpy.run_path(str(path))
    except ModuleNotFoundError as error:
        if error.name in RIVALS:
            pytest.skip(f"it compares with {error.name}, which is not installed")
        raise
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Call(ast.Attribute(ast.Name("autoprotocol"), name), arguments, keywords):
                named = {x.arg: None for x in keywords if x.arg}
                inspect.signature(getattr(autoprotocol, name)).bind_partial(*arguments, **named)


def test_every_public_name_loads():
    for name in autoprotocol.__all__:
        assert getattr(autoprotocol, name) is not None

"""The rules of style that a program can check, and that ruff does not."""

import ast
import functools
import importlib
import inspect
import itertools
import re
from pathlib import Path

import pytest

import autoprotocol

PACKAGE = Path(autoprotocol.__file__).parent
NUMERICAL = {
    *("dce", "denoising", "design", "estimators", "forward", "images", "inference", "kspace"),
    *("physics", "schedule", "training.py", "units.py"),
}
VAGUE_NAMES = {"found", "own", "place", "places"}
"""They say nothing of what the value is."""
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@functools.cache
def modules():
    paths = sorted(PACKAGE.rglob("*.py"))
    return {x.relative_to(PACKAGE): ast.parse(x.read_text(encoding="utf-8")) for x in paths}


def several_assignments(module):
    """`a, b = x, y`. A swap cannot be written as two statements."""
    for node in ast.walk(module):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                is_unpacking = any(isinstance(x, ast.Starred) for x in (*targets, *values))
                is_swap = {*map(ast.unparse, targets)} == {*map(ast.unparse, values)}
                if not (is_unpacking or is_swap):
                    yield node


def vague_names(module):
    for node in ast.walk(module):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                if name in VAGUE_NAMES:
                    yield node


def missing_docstrings(module):
    """Of the functions and classes that other modules may import."""
    for node in module.body:
        is_shared = isinstance(node, (*FUNCTIONS, ast.ClassDef)) and not node.name.startswith("_")
        if is_shared and not (ast.get_docstring(node) or is_table_of_keys(node)):
            yield node


def is_table_of_keys(node):
    """A scenario's section, whose keys are described one by one in docs/keys.md."""
    bases = map(ast.unparse, node.bases) if isinstance(node, ast.ClassDef) else ()
    return any(re.fullmatch(r"Section|\w+Keys|SegmentBounds", base) for base in bases)


def untyped_values(module):
    """`Any` as the whole type of an argument. An array has a shaped type."""
    for node in ast.walk(module):
        if isinstance(node, FUNCTIONS):
            for argument in (*node.args.args, *node.args.kwonlyargs):
                if argument.annotation and ast.unparse(argument.annotation) == "Any":
                    yield argument


def command_line_flags(module):
    for node in ast.walk(module):
        match node:
            case ast.Constant(str(text)) if re.search(r"(?<![\w-])--[a-z]", text):
                yield node


EVERYWHERE = {
    several_assignments: "a, b = x, y",
    vague_names: "found = 1",
    missing_docstrings: "def f(): ...",
}
IN_NUMERICAL_CODE = {
    untyped_values: "def f(x: Any): ...",
    command_line_flags: "raise InputError(f'{x} is too low. Raise --effort.')",
}
RULES = EVERYWHERE | IN_NUMERICAL_CODE
"""Each finds the nodes that break it, and has an example of one."""


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_the_package_has_no(rule):
    assert list(rule(ast.parse(RULES[rule])))
    breaches = [
        f"{path}:{node.lineno}: {ast.unparse(node).splitlines()[0]}"
        for path, module in modules().items()
        if rule in EVERYWHERE or path.parts[0] in NUMERICAL
        for node in rule(module)
    ]
    assert not breaches, "\n".join(breaches)


def test_every_annotation_can_be_evaluated():
    """Python puts this off until `help` or `inspect.signature` asks."""
    evaluated = 0
    for path in modules():
        if not path.stem.startswith("__"):
            module = importlib.import_module(
                ".".join(["autoprotocol", *path.with_suffix("").parts])
            )
            own = [x for x in vars(module).values() if inspect.getmodule(x) is module]
            members = [x for cls in filter(inspect.isclass, own) for x in vars(cls).values()]
            functions = [x for x in members if inspect.isfunction(x)]
            for owner in (module, *filter(callable, own), *functions):
                evaluated += len(inspect.get_annotations(owner))
    assert evaluated > 1000


def documented_objects(module=autoprotocol):
    """Each public function and class, and each public method that such a class defines."""
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            yield from documented_objects(member)
        elif inspect.isclass(member):
            yield name, member
            for key in vars(member):
                method = getattr(member, key, None)
                is_public = not key.startswith("_") or key == "__call__"
                is_ours = getattr(method, "__module__", "").startswith("autoprotocol")
                if is_public and is_ours and inspect.isroutine(method) and callable(method):
                    yield f"{name}.{key}", method
        elif inspect.isroutine(member):
            yield name, member


def described_names(member):
    """Entries of the docstring's sections, and a class's fields that have their own docstring."""
    text = inspect.getdoc(member) or ""
    names = set()
    for base in member.__mro__ if inspect.isclass(member) else ():
        if base.__module__.startswith("autoprotocol"):
            source = inspect.getsource(base)
            text += f"\n{inspect.getdoc(base)}\n{inspect.getdoc(base.__init__)}"
            body = ast.parse(source).body[0].body
            for field, following in itertools.pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                    names.add(field.target.id)
    owner, _, method = member.__qualname__.partition(".")
    if method:  # an override takes the arguments that its base describes
        for base in getattr(inspect.getmodule(member), owner).__mro__:
            text += f"\n{inspect.getdoc(vars(base)[method]) if method in vars(base) else ''}"
    return names | set(re.findall(r"^    \**(\w+): ", text, re.MULTILINE))


def test_every_public_function_and_class_describes_its_arguments():
    missing = {}
    for name, member in documented_objects():
        if inspect.isclass(member) and issubclass(member, Exception):
            arguments = set()
        else:
            arguments = {x for x in inspect.signature(member).parameters if x[0] != "_"}
        if not inspect.getdoc(member):
            missing[name] = "a docstring"
        elif undescribed := arguments - described_names(member) - {"self", "args", "kwargs"}:
            missing[name] = ", ".join(sorted(undescribed))
    assert not missing, "\n".join(f"{name} lacks {what}" for name, what in missing.items())

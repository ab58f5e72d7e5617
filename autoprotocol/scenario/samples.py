"""`tissue.samples`: a table of correlated values, which a scenario keeps in place of its file."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.forward.formula import FUNCTIONS, MAX_LENGTH, WORD
from autoprotocol.forward.parameters import FIELD_DEFAULTS, POOL_KEYS, WATER_KEYS
from autoprotocol.scenario.classes import NestedError
from autoprotocol.scenario.sample_file import read_samples
from autoprotocol.scenario.source import Source
from autoprotocol.scenario.values import custom_field

MAX_ROWS = 2000
MAX_VALUES = 8000
"""So that a run's scenario.yaml and metrics.json stay within the size of a text file."""
MAX_COLUMNS = 60
_BARE_WORD = re.compile(rf"(?<![\w.]){WORD}(?![\w.])")


def with_samples_file(data: Any, source: Source) -> Any:
    """Put the table's columns in place of its file's name."""
    match data:
        case {"tissue": {"samples": str(name)} as tissue}:
            path = Path(source.name).parent / name
            try:
                columns = read_samples(path, usable_names(data))
            except InputError as error:
                raise source.error(("tissue", "samples"), str(error)) from None
            return {**data, "tissue": {**tissue, "samples": columns}}
    return data


def usable_names(data: dict[str, Any]) -> list[str]:
    """What a table or a class may give: any parameter, and any variable that the scenario names.

    Args:
        data: A scenario's keys, which need not be valid yet.
    """
    tissue = data["tissue"]
    names = [f"water.{key}" for key in WATER_KEYS] + [f"field.{key}" for key in FIELD_DEFAULTS]
    pools = tissue.get("pools")
    for pool in pools if isinstance(pools, dict) else ():
        names += [f"{pool}.{key}" for key in POOL_KEYS]
    formulas = _texts([data.get("variables"), data.get("field"), tissue.get("water"), pools])
    words = [word for text in formulas for word in _BARE_WORD.findall(text[:MAX_LENGTH])]
    for section in (data.get(key) for key in ("variables", "estimate", "known")):
        for item in section if isinstance(section, list) else [section]:
            words += list(item) if isinstance(item, dict) else [item]
    variables = (x for x in words if isinstance(x, str) and re.fullmatch(WORD, x))
    return list(dict.fromkeys([*names, *(x for x in variables if x not in FUNCTIONS)]))


def _texts(tree: Any) -> Iterator[str]:
    if isinstance(tree, dict):
        tree = [value for key, value in tree.items() if key != "lineshape"]
    if isinstance(tree, list):
        for item in tree:
            yield from _texts(item)
    elif isinstance(tree, str):
        yield tree


def _parse(raw: Any) -> dict[str, tuple[float, ...]]:
    if not (isinstance(raw, dict) and 0 < len(raw) <= MAX_COLUMNS):
        raise ValueError(f"must be a file's name, or up to {MAX_COLUMNS} lists of numbers by name.")
    columns = {str(name): _column(name, column) for name, column in raw.items()}
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise ValueError(f"needs the same number of rows in every column, but {counts}.")
    table = _thinned(np.transpose(list(columns.values())))
    return {name: tuple(float(f"{x:.7g}") for x in xs) for name, xs in zip(columns, table.T)}


def _column(name: Any, raw: Any) -> np.ndarray:
    cells = raw.split() if isinstance(raw, str) else raw
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        column = np.array(cells, float)
        if column.ndim == 1 and column.size and np.isfinite(column).all():
            return column
    raise NestedError((name,), f"the samples of {name} must be a list of finite numbers.")


def _thinned(table: np.ndarray) -> np.ndarray:
    """A fixed random choice of rows within the limits. It includes each column's extremes."""
    count = min(MAX_ROWS, MAX_VALUES // table.shape[1])
    if len(table) <= count:
        return table
    priority = np.random.RandomState(0).random_sample(len(table))
    priority[np.r_[table.argmin(axis=0), table.argmax(axis=0)]] = -1
    return table[np.sort(np.argsort(priority)[:count])]


def _dump(columns: dict[str, tuple[float, ...]]) -> dict[str, str]:
    """As text, which takes half the space of a list and is read many times faster."""
    return {name: " ".join(f"{x:.7g}" for x in column) for name, column in columns.items()}


_COLUMN = {"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "string"}]}
_SCHEMA = {"anyOf": [{"type": "string"}, {"type": "object", "additionalProperties": _COLUMN}]}
Samples = Annotated[
    dict[str, tuple[float, ...]],
    custom_field(_parse, _dump, _SCHEMA, "a path from the scenario, or lists by name"),
]

"""`tissue.classes`: a mixture, in which each class has its share and its own values."""

from collections.abc import Iterator
from typing import Annotated, Any

from autoprotocol.forward.parameters import FIELD_DEFAULTS, MAX_MAGNITUDE, POOL_KEYS, limits_of
from autoprotocol.scenario.parameters import dump_parameter, parse_parameter
from autoprotocol.scenario.source import Keys
from autoprotocol.scenario.values import custom_field, parse_number

_SECTIONS = ("tissue", "pools", "variables")
_DISTRIBUTIONS = {"log", "normal"}


class NestedError(ValueError):
    """A problem further inside a key's value. The message is a whole sentence."""

    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


def class_entries(raw: dict[Any, Any], keys: Keys = ()) -> Iterator[tuple[str, Keys, Any]]:
    """Each name that a class gives, the keys that lead to it, and its value as it is written.

    A class may nest its keys as the scenario does, or write whole names such as `water.t1_s`.
    """
    for key, value in raw.items():
        path = (*keys, key)
        is_parameter = key in (*POOL_KEYS, *FIELD_DEFAULTS) or keys[-1:] == ("variables",)
        if isinstance(value, dict) and not (is_parameter or value.keys() & _DISTRIBUTIONS):
            yield from class_entries(value, path)
            continue
        start = next((i for i, x in enumerate(keys) if x not in _SECTIONS), len(keys))
        yield ".".join(map(str, path[start:])), path, value


def _parse(raw: Any) -> dict[str, Any]:
    if not isinstance(raw, dict):
        raise ValueError("must hold a share and values, as in {share: 0.6, water.t1_s: [1, 1.2]}.")
    values: dict[str, Any] = {}
    for name, keys, value in class_entries(raw):
        if name in values:
            raise NestedError(keys, f"{name} stands twice in this class. Keep one.")
        if name.endswith((".protons", ".lineshape")):
            raise NestedError(keys, f"{name} cannot differ by class. Give it under tissue.pools.")
        low, high = limits_of(name)
        try:
            if name == "share":
                values[name] = parse_number(value, 1e-6, 1e9)
            else:
                values[name] = parse_parameter(
                    value, max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE)
                )
        except ValueError as error:
            raise NestedError(keys, f"{name} {error}") from None
    return values


def _dump(values: dict[str, Any]) -> dict[str, Any]:
    return {name: x if name == "share" else dump_parameter(x) for name, x in values.items()}


_SCHEMA = {"type": "object", "properties": {"share": {"type": "number", "exclusiveMinimum": 0}}}
TissueClass = Annotated[
    dict[str, Any], custom_field(_parse, _dump, _SCHEMA, "a `share`, and parameters by name")
]

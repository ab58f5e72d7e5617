"""The forms that a tissue parameter, a field parameter or a variable can take in a scenario."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import GetPydanticSchema

from autoprotocol.formats.numerals import is_quantity
from autoprotocol.forward.distributions import Distribution
from autoprotocol.forward.formula import MAX_LENGTH, Formula
from autoprotocol.scenario.values import (
    custom_field,
    describe_range,
    dump_range,
    keyed_schema,
    number_schema,
    pair_schema,
    parse_number,
    parse_number_or_range,
    parse_range,
)

_TYPED_RANGE = re.compile(r"\s*(-?[\d.]+(?:[eE]-?\d+)?)\s*[-–]\s*([\d.]+(?:[eE]-?\d+)?)\s*")


def parameter_within(low: float, high: float) -> GetPydanticSchema:
    """The pydantic type of a quantity with these physical limits."""
    return custom_field(
        lambda raw: parse_parameter(raw, low, high),
        dump_parameter,
        parameter_schema(low, high),
        f"a parameter, {describe_range(low, high)}",
    )


def parse_parameter(raw: Any, low: float, high: float) -> Distribution | Formula:
    """Read a number, a range, a distribution or a formula. A `ValueError` reads on from its key."""
    match raw:
        case {"log": ends} if len(raw) == 1:
            first, last = parse_range(ends, low, high)
            if first <= 0:
                raise ValueError(f"starts at {first:g}, but a log range must start above 0.")
            return Distribution(first, last, "log" if first < last else "uniform")
        case {"normal": {"mean": mean, "sd": sd} as normal} if len(raw) + len(normal) == 3:
            mean = parse_number(mean, low, high)
            sd = parse_number(sd, 1e-12, high - low)
            # A quantity that must be positive stops well short of zero.
            return Distribution.normal(mean, sd, max(low, mean / 100) if low > 0 else low, high)
        case Mapping():
            raise ValueError(
                "is no distribution. Write a number, [low, high], {log: [low, high]}, "
                "{normal: {mean: 1, sd: 0.1}} or a formula."
            )
        case str() if len(raw) > MAX_LENGTH or not is_quantity(raw):
            if ends := _TYPED_RANGE.fullmatch(raw[: MAX_LENGTH + 1]):
                raise ValueError(
                    f"is {ends[0]!r}, which could be a range or a difference. Write "
                    f"[{ends[1]}, {ends[2]}], or one number."
                )
            return Formula(str(raw))
    return Distribution(*parse_number_or_range(raw, low, high))


def dump_parameter(parameter: Distribution | Formula) -> Any:
    """Invert `parse_parameter`."""
    if isinstance(parameter, Formula):
        return parameter.text
    if parameter.kind == "normal":
        return {"normal": {"mean": parameter.mean, "sd": parameter.sd}}
    ends = dump_range((parameter.low, parameter.high))
    return {"log": ends} if parameter.kind == "log" else ends


def parameter_schema(low: float, high: float) -> dict[str, Any]:
    """What `parse_parameter` takes, in JSON Schema."""
    number = number_schema(low, high)
    normal = keyed_schema(mean=number, sd={"type": "number", "exclusiveMinimum": 0})
    distributions = [keyed_schema(log=pair_schema(number)), keyed_schema(normal=normal)]
    formula = {"type": "string", "maxLength": MAX_LENGTH}
    return {"anyOf": [number, pair_schema(number), *distributions, formula]}

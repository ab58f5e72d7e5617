"""The forms that one value of a scenario can take: a number, a range or a distribution."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema

from autoprotocol.scenario.source import nearest
from autoprotocol.schedule.bounds import Bound
from autoprotocol.schedule.record import MAX_IMAGES, PHYSICAL_RANGE
from autoprotocol.schedule.shapes import MAX_SAMPLES, Samples


class Section(BaseModel):
    """A section of a scenario: immutable, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def whole_within(low: int, high: int) -> GetPydanticSchema:
    """The type of an integer from `low` to `high`."""

    def parse(raw: Any) -> int:
        if parse_number(raw, low, high) % 1:
            raise ValueError(f"is {raw:g}, but must be a whole number.")
        return int(raw)

    return custom_field(
        parse, int, number_schema(low, high, "integer"), f"whole, {describe_range(low, high)}"
    )


def pulse_of(names: tuple[str, ...]) -> GetPydanticSchema:
    """A name, or a shape's samples."""

    def parse(raw: Any) -> str | Samples:
        match raw:
            case str() if raw in names:
                return raw
            case {"amplitude": [*sizes], **rest} if rest.keys() <= {"phase_deg"}:
                phases = rest.get("phase_deg", [0] * len(sizes))
                if not isinstance(phases, list) or len(phases) != len(sizes):
                    raise ValueError("needs one phase_deg for each amplitude.")
                if len(sizes) > MAX_SAMPLES or not any(sizes):
                    raise ValueError(f"needs up to {MAX_SAMPLES} amplitudes, not all of them 0.")
                return Samples(
                    *(tuple(parse_number(x, -1e9, 1e9) for x in xs) for xs in (sizes, phases))
                )
        hint = f"is {raw!r}. Did you mean {nearest(raw, names)}?" if isinstance(raw, str) else ""
        raise ValueError(
            f"{hint or 'is no pulse.'} Write {', '.join(names)} or a shape file's name."
        )

    def dump(pulse: str | Samples) -> Any:
        if isinstance(pulse, str):
            return pulse
        return {key: list(values) for key, values in pulse._asdict().items() if any(values)}

    samples = {"type": "array", "items": {"type": "number"}, "maxItems": MAX_SAMPLES}
    shape = keyed_schema(amplitude=samples, phase_deg=samples) | {"required": ["amplitude"]}
    forms = {"anyOf": [{"enum": list(names)}, {"type": "string"}, shape]}
    return custom_field(
        parse, dump, forms, ", ".join(f"`{name}`" for name in names) + ", a shape file"
    )


def number_within(low: float, high: float) -> GetPydanticSchema:
    """The type of a number from `low` to `high`."""
    return custom_field(
        lambda raw: parse_number(raw, low, high),
        float,
        number_schema(low, high),
        describe_range(low, high),
    )


def bound_of(field: str) -> GetPydanticSchema:
    """One of a schedule's five values."""
    low, high = PHYSICAL_RANGE[field]

    def parse(raw: Any) -> Bound:
        if not isinstance(raw, Mapping):
            return Bound(*parse_number_or_range(raw, low, high))
        match {key: value for key, value in raw.items() if key != "exclude"}:
            case {"range": ends, **others} if not others:
                bound = Bound(*parse_range(ends, low, high))
            case {"shared": ends, **others} if not others:
                bound = Bound(*parse_range(ends, low, high), shared=True)
            case {"values": [*listed], **others} if not others:
                ranges = [parse_number_or_range(value, low, high) for value in listed]
                bound = Bound(tuple(x[0] for x in ranges), tuple(x[1] for x in ranges))
            case _:
                raise ValueError(
                    "is no bound. Write a number, [low, high], {shared: [low, high]}, "
                    "{values: [one for each image]} or {range: [low, high], exclude: [low, high]}."
                )
        if "exclude" not in raw:
            return bound
        if field != "offset_ppm":
            raise ValueError("cannot exclude a band. Only offset_ppm can.")
        bound = bound._replace(exclude=parse_range(raw["exclude"], low, high))
        first, *_, last = bound.ends(np.size(bound.low))
        if np.any(first > last):
            raise ValueError("excludes the whole of a range. Narrow the band or widen the range.")
        return bound

    def dump(bound: Bound) -> Any:
        band = {"exclude": list(bound.exclude)} if bound.exclude else {}
        if isinstance(bound.low, tuple) and isinstance(bound.high, tuple):
            return {"values": [dump_range(ends) for ends in zip(bound.low, bound.high)]} | band
        if bound.shared or band:
            return {"shared" if bound.shared else "range": [bound.low, bound.high]} | band
        return dump_range((bound.low, bound.high))

    number = number_schema(low, high)
    pair = pair_schema(number)
    listed = {"type": "array", "items": {"anyOf": [number, pair]}, "maxItems": MAX_IMAGES}
    keyed = [keyed_schema(range=pair), keyed_schema(shared=pair), keyed_schema(values=listed)]
    for form in keyed if field == "offset_ppm" else ():
        form["properties"]["exclude"] = pair
    forms = {"anyOf": [number, pair, *keyed]}
    return custom_field(parse, dump, forms, f"a bound, {describe_range(low, high)}")


def image_count() -> GetPydanticSchema:
    """The type of a number of images, or a range of them."""

    def parse(raw: Any) -> tuple[int, int]:
        fewest, most = parse_number_or_range(raw, 1, MAX_IMAGES)
        if fewest % 1 or most % 1:
            raise ValueError("must be a whole number, or a range of whole numbers.")
        return int(fewest), int(most)

    count = number_schema(1, MAX_IMAGES, "integer")
    words = f"a count or a range, {describe_range(1, MAX_IMAGES)}"
    return custom_field(parse, dump_range, {"anyOf": [count, pair_schema(count)]}, words)


def custom_field(parse: Any, dump: Any, forms: dict[str, Any], words: str) -> GetPydanticSchema:
    """`forms` says in JSON Schema what `parse` takes, and `words` says it in the key reference."""
    serializer = core_schema.plain_serializer_function_ser_schema(dump)
    schema = core_schema.no_info_plain_validator_function(parse, serialization=serializer)
    return GetPydanticSchema(lambda *_: schema, lambda *_: forms | {"$comment": words})


def number_schema(low: float, high: float, kind: str = "number") -> dict[str, Any]:
    """The JSON Schema of a number from `low` to `high`."""
    return {"type": kind, "minimum": low, "maximum": high}


def pair_schema(each: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a list of two such items."""
    return {"type": "array", "items": each, "minItems": 2, "maxItems": 2}


def keyed_schema(**keys: Any) -> dict[str, Any]:
    """The JSON Schema of an object with exactly these keys."""
    return {
        "type": "object",
        "properties": keys,
        "required": [*keys],
        "additionalProperties": False,
    }


def describe_range(low: float, high: float) -> str:
    """A range in words, for the key reference."""
    return f"{low:,g} to {high:,g}"


def parse_number(raw: Any, low: float, high: float) -> float:
    """Check a parsed YAML value to be a number from `low` to `high`."""
    if isinstance(raw, bool) or not isinstance(raw, int | float):
        shown = "empty" if raw is None else repr(raw) if isinstance(raw, str | bool) else "a list"
        raise ValueError(
            f"is {shown}, not a number. Write it with a decimal point, and no unit or quotes."
        )
    if not low <= raw <= high:
        limit = f"at least {low:g}" if raw < low else f"at most {high:g}"
        shown = f"{raw:g}" if abs(raw) < math.inf and isinstance(raw, float) else str(raw)
        raise ValueError(f"is {shown}, but must be {limit}. Check the value and the key's unit.")
    return float(raw)


def parse_range(raw: Any, low: float, high: float) -> tuple[float, float]:
    """Check a parsed YAML value to be two rising numbers from `low` to `high`."""
    if not isinstance(raw, list | tuple) or len(raw) != 2:
        raise ValueError("needs a range of two numbers. Write [low, high], with decimal points.")
    first, last = (parse_number(end, low, high) for end in raw)
    if first > last:
        raise ValueError(
            f"has the reversed range [{first:g}, {last:g}]. "
            f"Put the low end first: [{last:g}, {first:g}]."
        )
    return first, last


def parse_number_or_range(raw: Any, low: float, high: float) -> tuple[float, float]:
    """Check a range, or a number, which becomes a range with equal ends."""
    if isinstance(raw, list | tuple):
        return parse_range(raw, low, high)
    value = parse_number(raw, low, high)
    return value, value


def dump_range(ends: tuple[Any, Any]) -> Any:
    """Invert `parse_number_or_range`."""
    return ends[0] if ends[0] == ends[1] else list(ends)

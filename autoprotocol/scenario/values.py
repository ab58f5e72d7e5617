"""The forms that one value of a scenario can take: a number, a range or a distribution."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, GetPydanticSchema
from pydantic_core import core_schema

from autoprotocol.forward.model import Prior
from autoprotocol.scenario.source import nearest
from autoprotocol.schedule.limits import Bound
from autoprotocol.schedule.record import MAX_IMAGES, PHYSICAL_RANGE
from autoprotocol.schedule.shapes import MAX_SAMPLES, Samples

_NORMAL_CUTOFF_SD = 3


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def whole_within(low: int, high: int) -> GetPydanticSchema:
    def parse(raw: Any) -> int:
        if _number(raw, low, high) % 1:
            raise ValueError(f"is {raw:g}, but must be a whole number.")
        return int(raw)

    return _field(parse, int, _numbers(low, high, "integer"), f"whole, {_ends(low, high)}")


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
                    *(tuple(_number(x, -1e9, 1e9) for x in xs) for xs in (sizes, phases))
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
    shape = _keyed(amplitude=samples, phase_deg=samples) | {"required": ["amplitude"]}
    forms = {"anyOf": [{"enum": list(names)}, {"type": "string"}, shape]}
    return _field(parse, dump, forms, ", ".join(f"`{name}`" for name in names) + ", a shape file")


def number_within(low: float, high: float) -> GetPydanticSchema:
    return _field(lambda raw: _number(raw, low, high), float, _numbers(low, high), _ends(low, high))


def prior_within(low: float, high: float) -> GetPydanticSchema:
    """A tissue or field parameter."""

    def parse(raw: Any) -> Prior:
        match raw:
            case {"log": ends} if len(raw) == 1:
                first, last = _range(ends, low, high)
                if first <= 0:
                    raise ValueError(f"starts at {first:g}, but a log range must start above 0.")
                return Prior(first, last, "log" if first < last else "uniform")
            case {"normal": {"mean": mean, "sd": sd} as normal} if len(raw) + len(normal) == 3:
                mean, sd = _number(mean, low, high), _number(sd, 1e-12, high - low)
                # A quantity that must be positive stops well short of zero.
                floor = max(low, mean / 100) if low > 0 else low
                reach = _NORMAL_CUTOFF_SD * sd
                return Prior(max(mean - reach, floor), min(mean + reach, high), "normal", mean, sd)
            case Mapping():
                raise ValueError(
                    "is no distribution. Write a number, [low, high], {log: [low, high]} "
                    "or {normal: {mean: 1, sd: 0.1}}."
                )
        return Prior(*_number_or_range(raw, low, high))

    def dump(prior: Prior) -> Any:
        if prior.kind == "normal":
            return {"normal": {"mean": prior.mean, "sd": prior.sd}}
        ends = _dump_ends((prior.low, prior.high))
        return {"log": ends} if prior.kind == "log" else ends

    number = _numbers(low, high)
    normal = _keyed(normal=_keyed(mean=number, sd={"type": "number", "exclusiveMinimum": 0}))
    forms = {"anyOf": [number, _pair(number), _keyed(log=_pair(number)), normal]}
    return _field(parse, dump, forms, f"a parameter, {_ends(low, high)}")


def bound_of(field: str) -> GetPydanticSchema:
    """One of a schedule's five values."""
    low, high = PHYSICAL_RANGE[field]

    def parse(raw: Any) -> Bound:
        match raw:
            case {"shared": ends} if len(raw) == 1:
                return Bound(*_range(ends, low, high), shared=True)
            case {"values": [*listed]} if len(raw) == 1:
                values = tuple(_number(value, low, high) for value in listed)
                return Bound(values, values)
            case Mapping():
                raise ValueError(
                    "is no bound. Write a number, [low, high], {shared: [low, high]} "
                    "or {values: [one for each image]}."
                )
        return Bound(*_number_or_range(raw, low, high))

    def dump(bound: Bound) -> Any:
        if isinstance(bound.low, tuple):
            return {"values": list(bound.low)}
        if bound.shared:
            return {"shared": [bound.low, bound.high]}
        return _dump_ends((bound.low, bound.high))

    number = _numbers(low, high)
    held = _keyed(values={"type": "array", "items": number, "maxItems": MAX_IMAGES})
    forms = {"anyOf": [number, _pair(number), _keyed(shared=_pair(number)), held]}
    return _field(parse, dump, forms, f"a bound, {_ends(low, high)}")


def image_count() -> GetPydanticSchema:
    def parse(raw: Any) -> tuple[int, int]:
        fewest, most = _number_or_range(raw, 1, MAX_IMAGES)
        if fewest % 1 or most % 1:
            raise ValueError("must be a whole number, or a range of whole numbers.")
        return int(fewest), int(most)

    count = _numbers(1, MAX_IMAGES, "integer")
    words = f"a count or a range, {_ends(1, MAX_IMAGES)}"
    return _field(parse, _dump_ends, {"anyOf": [count, _pair(count)]}, words)


def _field(parse: Any, dump: Any, forms: dict[str, Any], words: str) -> GetPydanticSchema:
    """`forms` says in JSON Schema what `parse` takes, and `words` says it in the key reference."""
    serializer = core_schema.plain_serializer_function_ser_schema(dump)
    schema = core_schema.no_info_plain_validator_function(parse, serialization=serializer)
    return GetPydanticSchema(lambda *_: schema, lambda *_: forms | {"$comment": words})


def _numbers(low: float, high: float, kind: str = "number") -> dict[str, Any]:
    return {"type": kind, "minimum": low, "maximum": high}


def _pair(each: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": each, "minItems": 2, "maxItems": 2}


def _keyed(**keys: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": keys,
        "required": [*keys],
        "additionalProperties": False,
    }


def _ends(low: float, high: float) -> str:
    return f"{low:,g} to {high:,g}"


def _number(raw: Any, low: float, high: float) -> float:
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


def _range(raw: Any, low: float, high: float) -> tuple[float, float]:
    if not isinstance(raw, list | tuple) or len(raw) != 2:
        raise ValueError("needs a range of two numbers. Write [low, high], with decimal points.")
    first, last = (_number(end, low, high) for end in raw)
    if first > last:
        raise ValueError(
            f"has the reversed range [{first:g}, {last:g}]. "
            f"Put the low end first: [{last:g}, {first:g}]."
        )
    return first, last


def _number_or_range(raw: Any, low: float, high: float) -> tuple[float, float]:
    if isinstance(raw, list | tuple):
        return _range(raw, low, high)
    value = _number(raw, low, high)
    return value, value


def _dump_ends(ends: tuple[Any, Any]) -> Any:
    return ends[0] if ends[0] == ends[1] else list(ends)

"""The forms that a tissue or field parameter can take in a scenario."""

from collections.abc import Mapping
from typing import Any

from pydantic import GetPydanticSchema

from autoprotocol.forward.model import Prior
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

_NORMAL_CUTOFF_SD = 3


def prior_within(low: float, high: float) -> GetPydanticSchema:
    """A tissue or field parameter."""

    def parse(raw: Any) -> Prior:
        match raw:
            case {"log": ends} if len(raw) == 1:
                first, last = parse_range(ends, low, high)
                if first <= 0:
                    raise ValueError(f"starts at {first:g}, but a log range must start above 0.")
                return Prior(first, last, "log" if first < last else "uniform")
            case {"normal": {"mean": mean, "sd": sd} as normal} if len(raw) + len(normal) == 3:
                mean, sd = parse_number(mean, low, high), parse_number(sd, 1e-12, high - low)
                # A quantity that must be positive stops well short of zero.
                floor = max(low, mean / 100) if low > 0 else low
                reach = _NORMAL_CUTOFF_SD * sd
                return Prior(max(mean - reach, floor), min(mean + reach, high), "normal", mean, sd)
            case Mapping():
                raise ValueError(
                    "is no distribution. Write a number, [low, high], {log: [low, high]} "
                    "or {normal: {mean: 1, sd: 0.1}}."
                )
        return Prior(*parse_number_or_range(raw, low, high))

    def dump(prior: Prior) -> Any:
        if prior.kind == "normal":
            return {"normal": {"mean": prior.mean, "sd": prior.sd}}
        ends = dump_range((prior.low, prior.high))
        return {"log": ends} if prior.kind == "log" else ends

    number = number_schema(low, high)
    normal = keyed_schema(
        normal=keyed_schema(mean=number, sd={"type": "number", "exclusiveMinimum": 0})
    )
    forms = {"anyOf": [number, pair_schema(number), keyed_schema(log=pair_schema(number)), normal]}
    return custom_field(parse, dump, forms, f"a parameter, {describe_range(low, high)}")

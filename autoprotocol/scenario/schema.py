"""The keys of a scenario file, and the plain records that they turn into."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from autoprotocol import units
from autoprotocol.forward.model import Model
from autoprotocol.scenario.blocks import Blocks
from autoprotocol.scenario.protocol import Part
from autoprotocol.scenario.segments import ScheduleLimits, SegmentBounds, SegmentKeys, Segments
from autoprotocol.scenario.sequence import Readout, Saturation
from autoprotocol.scenario.tissue import Question, longest_water_t2_s
from autoprotocol.scenario.values import Section, number_within, whole_within
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.protocol import Protocol, Segment
from autoprotocol.schedule.shapes import MAX_SAMPLES

_SIDEBAND_PPM = 7.5
_LONG_T2_S = 0.2
_MANY_ISOCHROMATS = 128

Method = Literal[
    "default", "autocest", "loas", "crlb", "dot-product", "euclidean", "scone", "random"
]


class Optimizer(Section):
    method: Method = "default"
    """How the schedule is designed."""
    effort: Annotated[float, number_within(0.01, 100)] = 1.0
    """Scales the length of every stage."""
    starts: Annotated[int, whole_within(8, 4096)] | None = None
    """The search's descents at once: 16 on a CPU and 256 on a GPU, unless you say."""
    weights: dict[str, Annotated[float, number_within(0.001, 1000)]] = Field(default={})
    """How often each estimated parameter's log error counts; once, unless you say."""


class Scenario(Question):
    """A validated scenario file. Make one with `load_scenario`."""

    schedule: ScheduleLimits | None = None
    """The limits that `optimize` needs."""
    saturation: Saturation = Saturation.model_validate({})
    """The pulses that fill Tsat."""
    readout: Readout = Readout.model_validate({})
    """What records each image."""
    blocks: Blocks | None = None
    """What each image plays, in order. By default a saturation, a readout and a recovery."""
    segments: Segments | None = None
    """Runs of images with their own blocks and bounds, or files. They are played in order, and
    share the limits on time and power."""
    optimizer: Optimizer = Optimizer()
    """How to optimize."""

    @field_validator("saturation", mode="wrap")
    @classmethod
    def _complete_saturation(cls, raw: Any, validate: Any, info: ValidationInfo) -> Saturation:
        return _completed(validate(raw), raw, info.data)

    @field_validator("segments", mode="wrap")
    @classmethod
    def _complete_segments(cls, raw: Any, validate: Any, info: ValidationInfo) -> Any:
        def completed(keys: SegmentKeys, given: Any) -> SegmentKeys:
            changes: dict[str, Any] = {}
            if keys.saturation:
                changes["saturation"] = _completed(keys.saturation, given["saturation"], info.data)
            if keys.file and not keys.isochromats and _has_long_t2(info.data):
                changes["isochromats"] = _MANY_ISOCHROMATS
            return keys.model_copy(update=changes)

        segments = validate(raw)
        return segments and list(map(completed, segments, raw))

    def __hash__(self) -> int:
        """So that a scenario can be a static argument of `jit`."""
        return hash(self.model)

    @property
    def parts(self) -> list[Part]:
        """Each segment's keys, with those that it takes from the top level."""
        shared = {key: getattr(self.schedule, key, None) for key in SegmentBounds.model_fields}
        parts = []
        for index, keys in enumerate(self.segments or [SegmentKeys()]):
            stated = {key: value for key, value in keys.schedule or () if value is not None}
            part = Part(
                index if self.segments else None,
                keys,
                keys.saturation or self.saturation,
                keys.blocks or self.blocks,
                SegmentBounds.model_construct(**shared | stated),
            )
            parts.append(part)
        return parts

    @property
    def protocol(self) -> Protocol:
        """The segments and their blocks."""
        scanner = Scanner(self.scanner.field_t, self.scanner.hardware)
        segments: list[Segment] = []
        for part in self.parts:
            segment = part.record(scanner, self.readout)
            fewest, most = part.bounds.images or (0, 1)
            if self.segments and not segment.playback and fewest == most:
                has_m0 = not segments and self.schedule and self.schedule.m0_recovery_s
                segment = replace(segment, images=fewest + bool(has_m0))
            segments.append(segment)
        return Protocol(segments)

    @property
    def acquisition(self) -> Acquisition:
        """How a schedule is played: the field, the protocol and the scanner's limits."""
        settle_s = 0.0
        if self.readout.steady_state:
            # No start is more than 2 away from the steady state, and none decays slower than T1.
            slowest_s = max(self.prior.marginals[t1].high for t1, _ in self.prior.relaxation_pairs)
            settle_s = round(slowest_s * math.log(20 / self.noise), 3)
        scanner = self.scanner
        dummy_images = self.readout.dummy_images
        return Acquisition(scanner.field_t, self.protocol, scanner.hardware, dummy_images, settle_s)

    @property
    def model(self) -> Model:
        """What is imaged, how, and what is asked of it."""
        return self.model_for(self.acquisition)


def _completed(saturation: Saturation, given: Any, sections: Mapping[str, Any]) -> Saturation:
    """With the defaults that depend on the field and on the tissue."""
    if not isinstance(given, dict):
        return saturation
    changes = {}
    scanner = sections.get("scanner")
    is_named_shape = saturation.samples and isinstance(saturation.pulse, str)
    if is_named_shape and scanner and given.get("samples") is None:
        # A shape's steps put a sideband at their own rate, which must miss the solutes.
        cycles = _SIDEBAND_PPM * units.t_to_mhz(scanner.field_t) * (saturation.pulse_s or 0)
        changes["samples"] = min(max(math.ceil(cycles), saturation.samples or 0), MAX_SAMPLES)
    has_ripple = saturation.pulse_s and not (saturation.spoil or saturation.name == "spin-lock")
    if has_ripple and given.get("isochromats") is None and _has_long_t2(sections):
        changes["isochromats"] = _MANY_ISOCHROMATS
    return saturation.model_copy(update=changes)


def _has_long_t2(sections: Mapping[str, Any]) -> bool:
    """With a long T2, each pulse acts on the ripple of many earlier ones."""
    return longest_water_t2_s(sections) > _LONG_T2_S

"""The keys of a scenario's segments and of their bounds."""

from typing import Annotated

from pydantic import Field

from autoprotocol.formats.pulseq.source import SequenceSource
from autoprotocol.formats.results import MAX_SEGMENTS
from autoprotocol.scenario.blocks import Blocks
from autoprotocol.scenario.sequence import Saturation
from autoprotocol.scenario.values import (
    Section,
    bound_of,
    custom_field,
    image_count,
    number_within,
    whole_within,
)
from autoprotocol.schedule.bounds import Bound


def _loaded_file(raw: object) -> SequenceSource:
    if not isinstance(raw, SequenceSource):
        raise ValueError("must be the name of a Pulseq file.")
    return raw


_File = Annotated[
    SequenceSource,
    custom_field(_loaded_file, lambda x: x, {"type": "string"}, "a path from the scenario"),
]


class SegmentBounds(Section):
    images: Annotated[tuple[int, int], image_count()] | None = None
    """How many. For `[low, high]`, the search picks a count."""
    b1_ut: Annotated[Bound, bound_of("b1_ut")] | None = None
    """The saturation's RMS during one pulse, or a spin-lock's plateau."""
    tsat_s: Annotated[Bound, bound_of("tsat_s")] | None = None
    """The saturation's length, with the gaps of a train; or that of the block that fills it."""
    offset_ppm: Annotated[Bound, bound_of("offset_ppm")] | None = None
    """The saturation's frequency, from water."""
    flip_deg: Annotated[Bound, bound_of("flip_deg")] | None = None
    """The excitation."""
    trec_s: Annotated[Bound, bound_of("trec_s")] | None = None
    """The rest of an image's time. It includes other blocks, `readout.delay_s` and the readout,
    which for `single` takes 0.004, and in a Bruker method `readout.duration_s`."""


class ScheduleLimits(SegmentBounds):
    max_time_s: Annotated[float, number_within(1e-3, 1e5)]
    """The sum of `tsat_s` + `trec_s` for all that is played, dummy and M0 images included."""
    max_b1_rms_ut: Annotated[float, number_within(1e-3, 100)] | None = None
    """The root mean square of B1 during the whole scan, without the readout's pulses."""
    m0_recovery_s: Annotated[float, number_within(1e-3, 100)] | None = None
    """An unsaturated image at the largest flip angle comes first, and this recovery follows it.
    It is the schedule's first row and an input of the network; `images` does not count it."""


class SegmentKeys(Section):
    name: str | None = Field(default=None, max_length=60)
    """What messages and reports call it."""
    file: _File | None = None
    """A Pulseq file, which is played as it is."""
    saturation: Saturation | None = None
    """Its pulses, in place of the top level's."""
    blocks: Blocks | None = None
    """Its blocks, in place of the top level's."""
    schedule: SegmentBounds | None = None
    """Its image count and bounds. Each that is left out is the top level's."""
    isochromats: Annotated[int, whole_within(1, 128)] | None = None
    """The most that stand for a voxel under a file's or a preparation's pulses. 1 is pulseq-cest's
    model. By default 32, or for a file 128 where water's T2 can exceed 0.2 s."""
    samples: Annotated[int, whole_within(1, 5000)] | None = None
    """The most steps in which a file's shapes are simulated. By default each gets enough to keep
    its power and to put its sideband beyond the solutes."""


Segments = Annotated[list[SegmentKeys], Field(min_length=1, max_length=MAX_SEGMENTS)]

"""Protocols: segments of blocks, each played for several images."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.schedule import events as e
from autoprotocol.schedule.block import Block, Recovery
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.readout import Readout, busy_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation
from autoprotocol.units import Values


@dataclass(frozen=True)
class Playback(Block):
    """The events of a sequence file. No value of the schedule changes them.

    Args:
        listing: Each image's events.
        rows: The five values that describe each image, as tuples.
        min_duty_cycle: The least `max_duty_cycle` that allows its trains.
    """

    listing: e.Listing
    rows: tuple[tuple[float, ...], ...] = field(repr=False)
    min_duty_cycle: float = 0.0

    @property
    def schedule(self) -> Schedule:
        """Its rows of the protocol's schedule."""
        return Schedule(*np.array(self.rows))

    @property
    def fills_tsat(self) -> bool:
        return True

    @property
    def overhang_s(self) -> Values:
        return self.listing.durations_s - self.schedule.tsat_s

    def events(self, schedule: Schedule, scanner: Scanner) -> e.Events:
        return (e.Listed(self.listing, np.arange(len(self.listing.images))),)


class Layout(NamedTuple):
    """A segment's events, and how they divide each image's time."""

    events: e.Events
    taken_s: Values | float
    """Of Trec, by all blocks but the recovery."""
    shortest_trec_s: Values | float
    """The least Trec that a sequence file can play."""
    lead_s: Values | float
    """From the image's start to the start of Tsat."""


@dataclass(frozen=True)
class Segment:
    """Blocks that are played in order, once for each of the segment's images.

    An image lasts for `tsat_s + trec_s`. At most one block fills `tsat_s`. The others take their
    time out of `trec_s`, and `Recovery` takes what is left. Time for spoilers and RF dead times is
    added between blocks.

    Args:
        blocks: They must record one signal, as a `Readout` does, and hold one `Recovery`.
        images: How many. One segment of a protocol may leave this out, and takes the rest of a
            schedule's rows.
        name: What reports call it.
        isochromats: How many stand for a voxel under pulses with no spoiler between them.
        is_numerical: Use the numerical solver whichever is asked for. The analytical one does not
            hold for a saturation of a few milliseconds.
    """

    blocks: Sequence[Block] = (Saturation(), Readout(), Recovery())
    images: int | None = None
    name: str = ""
    isochromats: int = e.ISOCHROMATS
    is_numerical: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", tuple(self.blocks))
        if strangers := [x for x in self.blocks if not isinstance(x, Block)]:
            raise InputError(f"{strangers[0]!r} is no block. Derive its class from Block.")
        if sum(block.fills_tsat for block in self.blocks) > 1:
            raise InputError("two blocks fill tsat_s. Give all but one of them a duration_s.")
        recoveries = sum(isinstance(block, Recovery) for block in self.blocks)
        if recoveries > 1 or not (recoveries or self.playback):
            raise InputError(f"the blocks hold {recoveries} recoveries, and need exactly one.")

    def _first[B: Block](self, kind: type[B]) -> B | None:
        return next((block for block in self.blocks if isinstance(block, kind)), None)

    @property
    def saturation(self) -> Saturation | None:
        """Its saturation block, if it has one."""
        return self._first(Saturation)

    @property
    def readout(self) -> Readout | None:
        """Its readout block. A file that plays its own excitations has none."""
        return self._first(Readout)

    @property
    def playback(self) -> Playback | None:
        """Its file's events, if it comes from a file."""
        return self._first(Playback)

    @property
    def tsat_block(self) -> Block | None:
        """The block that fills Tsat, if any does."""
        return next((block for block in self.blocks if block.fills_tsat), None)

    @property
    def is_standard(self) -> bool:
        """Whether it is a saturation, a readout and a recovery, as a table of five values is."""
        return tuple(map(type, self.blocks)) == (Saturation, Readout, Recovery)

    def check_playable(self, scanner: Scanner) -> None:
        """Refuse a block whose fixed duration does not hold its pulses, or is off the raster.

        Args:
            scanner: The field and the hardware limits.
        """
        hardware = scanner.hardware
        for block in self.blocks:
            name = type(block).__name__
            duration_s = getattr(block, "duration_s", None)
            if duration_s is not None and duration_s < (least_s := block.shortest_tsat_s(hardware)):
                raise InputError(
                    f"the duration_s of {name} is {duration_s:g}, but its pulses need {least_s:g}."
                )
            for key in () if isinstance(block, Saturation) else ("duration_s", "pulse_s"):
                if not hardware.is_on_raster(getattr(block, key, None) or 0.0):
                    raise InputError(
                        f"the {key} of {name} is off the raster. Round it to "
                        f"{hardware.raster_s * 1e6:g} µs."
                    )

    def layout(self, schedule: Schedule, scanner: Scanner) -> Layout:
        """Join the blocks' events. Differentiable.

        Args:
            schedule: This segment's rows.
            scanner: The field and the hardware limits.
        """
        parts: list[e.Events | None] = []  # None stands for the recovery
        taken_s: Values | float = 0.0  # of Trec, by all blocks but the recovery
        least_recovery_s = 0.0
        before_tsat = 0
        for previous, block, following in _with_neighbours(self.blocks):
            if isinstance(block, Recovery):
                parts.append(None)
                continue
            if isinstance(block, Readout) and isinstance(previous, Saturation):
                block = replace(block, delay_s=block.delay_s - previous.margin_s)
            events = tuple(block.events(schedule, scanner))
            taken_s = taken_s + (block.overhang_s if block.fills_tsat else e.duration_s(events))
            pause_s = _pause_after(block, events, scanner)
            if isinstance(following, Recovery):
                least_recovery_s = pause_s
            elif not isinstance(following, Readout) or isinstance(block, Readout):
                events += (e.Delay(pause_s),)
                taken_s = taken_s + pause_s
            before_tsat = len(parts) if block.fills_tsat else before_tsat
            parts.append(events)
        recovery = (e.Delay(schedule.trec_s - taken_s),)
        filled = [recovery if part is None else part for part in parts]
        return Layout(
            events=tuple(filter(_takes_effect, itertools.chain(*filled))),
            taken_s=taken_s,
            shortest_trec_s=taken_s + least_recovery_s,
            lead_s=sum(map(e.duration_s, filled[:before_tsat]), 0.0),
        )


def _with_neighbours(
    blocks: Sequence[Block],
) -> Iterator[tuple[Block | None, Block, Block | None]]:
    return zip((None, *blocks), blocks, (*blocks[1:], None))


def _pause_after(block: Block, events: e.Events, scanner: Scanner) -> float:
    """The free time that a sequence file needs between these events and the next pulse."""
    hardware = scanner.hardware
    if isinstance(block, Readout):
        return round(busy_s(block, hardware) - block.span_s, 9)
    match events[-1:]:
        case [e.Spoiler()]:
            return hardware.spoiler_pause_s
        case [e.Rf()]:
            return hardware.rf_pause_s
    return 0.0


def _takes_effect(event: e.Event) -> bool:
    is_constant_delay = isinstance(event, e.Delay) and isinstance(event.duration_s, int | float)
    return not (is_constant_delay and event == (0,))


@dataclass(frozen=True)
class Protocol:
    """Segments that are played one after another, with the magnetization carried over.

    A schedule has the rows of all of them, in order.

    Args:
        segments: At least one.
    """

    segments: Sequence[Segment] = (Segment(),)

    def __post_init__(self) -> None:
        object.__setattr__(self, "segments", tuple(self.segments))
        if not self.segments or sum(x.images is None for x in self.segments) > 1:
            raise InputError(
                "a protocol needs a segment, and all but one of its segments need a fixed count "
                "of images."
            )

    @property
    def standard(self) -> tuple[Saturation, Readout] | None:
        """The two blocks of a protocol that is one standard segment, and otherwise None."""
        first, *others = self.segments
        if others or not (first.is_standard and first.saturation and first.readout):
            return None
        return first.saturation, first.readout

    def split(self, images: int) -> list[tuple[Segment, slice]]:
        """Each segment, with its rows of a schedule.

        Args:
            images: The schedule's length.

        Raises:
            InputError: If the segments' counts do not add up to that.
        """
        fixed = sum(segment.images or 0 for segment in self.segments)
        is_open = any(segment.images is None for segment in self.segments)
        if (images <= fixed) if is_open else (images != fixed):
            needed = f"more than {fixed}" if is_open else fixed
            raise InputError(
                f"the schedule has {images} images, but the protocol's segments need {needed}."
            )
        counts = [segment.images or images - fixed for segment in self.segments]
        ends = itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [(segment, slice(*rows)) for segment, rows in zip(self.segments, ends)]

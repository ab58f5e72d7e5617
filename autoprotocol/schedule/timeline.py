"""A scan's events one after another, each with its time."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.schedule import events as e
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.shapes import MAX_SAMPLES
from autoprotocol.units import GAMMA_RAD_S_PER_UT


class Timed(NamedTuple):
    """An event, and when it happens."""

    time_s: float
    """The start of an `Rf`. Other events take no time."""
    event: e.Rf | e.Spoiler | e.Excitation | e.Refocusing | e.Adc


class Play(NamedTuple):
    """One image, played once. Its events' times count from `start_s`."""

    image: int
    segment: Segment
    start_s: float
    events: list[Timed]
    is_recorded: bool

    @property
    def name(self) -> str:
        """What a message calls it."""
        return f"image {self.image + 1}" + (f" ({self.segment.name})" if self.segment.name else "")


def plays(schedule: Schedule, acquisition: Acquisition) -> Iterator[Play]:
    """The first starts at 0. Pulses of no amplitude or length are left out."""
    start_s = 0.0
    repetitions = np.asarray(acquisition.plays(schedule))
    for segment, layout, rows in acquisition.layouts(schedule):
        for index, image in enumerate(range(rows.start, rows.stop)):
            events = timed(e.map_arrays(operator.itemgetter(index), layout.events))
            for left in reversed(range(repetitions[image])):
                yield Play(image, segment, start_s, events, is_recorded=not left)
                start_s += float(schedule.tsat_s[image] + schedule.trec_s[image])


def timed(events: Sequence[e.Event]) -> list[Timed]:
    """One image's events, with trains and repetitions written out."""
    result: list[Timed] = []
    _unroll(events, 0.0, result)
    return result


def with_vendor_readout(play: Play) -> list[Timed]:
    """The events that a hybrid file holds: one ADC stands for the readout, at its first excitation.

    Raises:
        InputError: If the image is not recorded by one `Readout` block.
    """
    events = play.events
    readout = play.segment.readout
    kinds = e.Excitation | e.Refocusing | e.Adc
    indices = [index for index, (_, event) in enumerate(events) if isinstance(event, kinds)]
    if not readout or len(indices) != len(readout.flips) + 1:
        raise InputError(
            f"{play.name}: a hybrid file calls the vendor's readout in place of a Readout block, "
            "but other events excite or record this image. Write a complete file."
        )
    first = indices[0]
    spoiler = indices[-1] + 1
    return [*events[:first], Timed(events[first].time_s, e.Adc()), *events[spoiler + 1 :]]


def envelopes(play: Play) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each pulse, the edges of its steps in time, and their |B1| in µT."""
    for start_s, event in play.events:
        pulse = event.pulse if isinstance(event, e.Refocusing) else event
        if not isinstance(pulse, e.Rf | e.Excitation):
            continue
        if isinstance(pulse, e.Excitation):
            start_s -= pulse.duration_s / 2
        shape = pulse.shape.coarsened(2 * MAX_SAMPLES)
        edges_s = start_s + float(pulse.duration_s) * np.append(0, shape.shares.cumsum())
        yield edges_s, np.abs(pulse.amplitude_rad_s / GAMMA_RAD_S_PER_UT * shape.values)


def _unroll(events: Sequence[e.Event], now_s: float, result: list[Timed]) -> float:
    for event in events:
        match event:
            case e.Delay(duration_s):
                now_s += float(duration_s)
            case e.Rf(amplitude, _, duration_s):
                result += [Timed(now_s, event)] * bool(amplitude and duration_s)
                now_s += float(duration_s)
            case e.Train(pulse, gap_s, spoiled, pulses):
                gap: e.Events = (*[e.Spoiler()] * spoiled, e.Delay(gap_s))
                train = (*gap, *event.lead, pulse, *event.tail) * round(float(pulses))
                # Without a pulse, the tips' time still passes.
                tips = (e.Delay(2 * e.duration_s(event.lead)),)
                now_s = _unroll(train[len(gap) :] or tips, now_s, result)
            case e.Repeat(body, times):
                now_s = _unroll(body * times, now_s, result)
            case e.Listed(listing, image):
                now_s = _unroll(listing.images[int(image)], now_s, result)
            case e.Spoiler() | e.Excitation() | e.Refocusing() | e.Adc():
                result.append(Timed(now_s, event))
            case _:
                raise InputError(f"{event!r} is no event that a sequence file can hold.")
    return now_s

"""The RF pulses among a segment's events, as arrays over its images. Differentiable."""

import collections
import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from autoprotocol.schedule import events as e
from autoprotocol.units import GAMMA_RAD_S_PER_UT, Values

Role = Literal["preparation", "tip", "readout"]


class Counted(NamedTuple):
    """A pulse, and how often each image plays it."""

    pulse: e.Rf
    times: Values | float
    role: Role

    @property
    def energy(self) -> Values | float:
        """∫ B1² dt in each image, in µT² s."""
        b1_ut = self.pulse.amplitude_rad_s / GAMMA_RAD_S_PER_UT
        return b1_ut**2 * self.pulse.duration_s * self.times

    def largest(self, values: Values | float) -> float:
        """The largest magnitude of these values, among the images that play the pulse."""
        is_played = np.asarray(self.energy) > 0
        return float(np.max(np.abs(values) * is_played))

    @property
    def largest_rms_ut(self) -> float:
        return self.largest(self.pulse.amplitude_rad_s) / GAMMA_RAD_S_PER_UT


def counted_pulses(events: e.Events) -> Iterator[Counted]:
    """Every pulse, nested ones included."""
    for event in events:
        match event:
            case e.Rf():
                yield Counted(event, 1.0, "preparation")
            case e.Train(pulse, pulses=count):
                yield Counted(pulse, count, "preparation")
                yield from (Counted(tip, 2 * count, "tip") for tip in event.lead[:1])
            case (e.Excitation() as turn) | e.Refocusing(turn):
                rf = e.Rf(turn.amplitude_rad_s, 0.0, turn.duration_s, turn.shape)
                yield Counted(rf, 1.0, "readout")
            case e.Repeat(body, times):
                yield from (x._replace(times=x.times * times) for x in counted_pulses(body))
            case e.Listed(listing):
                yield from _listed_pulses(listing)


@functools.lru_cache(maxsize=16)
def _listed_pulses(listing: e.Listing) -> list[Counted]:
    """The n-th distinct pulse of each shape in each image, for n from 1 up."""
    columns: dict[tuple, np.ndarray] = collections.defaultdict(
        lambda: np.zeros((4, len(listing.images)))
    )
    for image, events in enumerate(listing.images):
        counts = collections.Counter(x[:4] for x in events if isinstance(x, e.Rf))
        seen: collections.Counter = collections.Counter()
        for (*numbers, shape), count in counts.items():
            seen[shape] += 1
            columns[shape, seen[shape]][:, image] = (*numbers, count)
    return [
        Counted(e.Rf(amplitude, offset, duration_s, shape), count, "preparation")
        for (shape, _), (amplitude, offset, duration_s, count) in columns.items()
    ]

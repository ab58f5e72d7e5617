"""A protocol on a scanner: all that a scan needs besides its schedule."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.protocol import Layout, Protocol, Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values, namespace


class Acquisition(NamedTuple):
    """A protocol, and the scanner that plays it. With a schedule it describes a whole scan."""

    b0_t: float
    """The field strength."""
    protocol: Protocol = Protocol()
    """What is played."""
    hardware: Hardware = Hardware()
    """The scanner's limits and rasters."""
    dummy_images: int = 0
    """How often the first image is played before it is recorded."""
    settle_s: float = 0.0
    """If not 0, each image is in its own steady state, and a file repeats it for this long."""

    @property
    def scanner(self) -> Scanner:
        """The field and the hardware limits."""
        return Scanner(self.b0_t, self.hardware)

    @property
    def is_plain(self) -> bool:
        """Whether every image is a continuous wave and a readout, which is the cheapest kind."""
        return all(
            x.is_standard and x.saturation and x.saturation.is_plain and not x.is_numerical
            for x in self.protocol.segments
        )

    @property
    def has_trains(self) -> bool:
        """Whether Tsat must be a whole number of pulses in any image."""
        return any(x.saturation and x.saturation.pulse_s for x in self.protocol.segments)

    def layouts(self, schedule: Schedule) -> list[tuple[Segment, Layout, slice]]:
        """Each segment with its events and its rows. Neighbours that play alike are joined.

        Args:
            schedule: The rows of all segments.
        """
        layouts = []
        for _, group in itertools.groupby(self.protocol.split(schedule.images), _likeness):
            (segment, first), *others = group
            rows = slice(first.start, others[-1][1].stop if others else first.stop)
            layouts.append((segment, segment.layout(schedule.rows(rows), self.scanner), rows))
        return layouts

    def per_image(self, images: int, value_of: Callable[[Segment, slice], Any]) -> Values:
        """Join values that each segment gives into one array, (image,).

        Args:
            images: The schedule's length.
            value_of: From a segment and its rows, to a scalar or a value for each of its images.
        """
        parts = [(value_of(x, rows), rows) for x, rows in self.protocol.split(images)]
        xp = namespace(*(value for value, _ in parts))
        return xp.concatenate([xp.broadcast_to(x, (rows.stop - rows.start,)) for x, rows in parts])

    def shortest_trec_s(self, schedule: Schedule) -> Values:
        """The least Trec of each image that a sequence file can play, on the raster.

        Args:
            schedule: As NumPy arrays.
        """

        def shortest_s(segment: Segment, rows: slice) -> Any:
            if segment.playback:
                return segment.playback.schedule.trec_s
            needed_s = segment.layout(schedule.rows(rows), self.scanner).shortest_trec_s
            return np.vectorize(self.hardware.up)(needed_s)

        return self.per_image(schedule.images, shortest_s)

    def whole_tsat_s(self, tsat_s: Values, towards: int = 0) -> np.ndarray:
        """Round the Tsat of each train to a whole number of pulses.

        Args:
            tsat_s: Of all images.
            towards: 1 rounds up, -1 down, and 0 to the nearest.
        """

        def rounded_s(segment: Segment, rows: slice) -> Values:
            train = segment.saturation
            return train.whole(tsat_s[rows], towards) if train else tsat_s[rows]

        return np.asarray(self.per_image(len(tsat_s), rounded_s))

    def with_whole_pulses(self, schedule: Schedule) -> Schedule:
        """The schedule with a whole number of pulses in each train, at the same TRs.

        Args:
            schedule: As NumPy arrays.
        """
        tsat_s = self.whole_tsat_s(schedule.tsat_s)
        trec_s = np.round(schedule.trec_s + (schedule.tsat_s - tsat_s), 12)
        return schedule._replace(tsat_s=tsat_s, trec_s=trec_s)

    def played_rows(self, images: int) -> np.ndarray:
        """The row that each dummy image and each recorded image plays.

        Args:
            images: How many are recorded.
        """
        return np.maximum(np.arange(-self.dummy_images, images), 0)

    def plays(self, schedule: Schedule, smooth: bool = False) -> Values:
        """How often each image is played. Only the last time is recorded.

        Args:
            schedule: The rows of all segments.
            smooth: Give an upper bound that has a gradient, and is linear in each TR.
        """
        if not self.settle_s:
            return 1 + self.dummy_images * (np.arange(schedule.images) == 0)
        settling = self.settle_s / (schedule.tsat_s + schedule.trec_s)
        return settling + 2 if smooth else np.ceil(settling - 1e-9).astype(int) + 1

    def time_s(self, schedule: Schedule, smooth: bool = False) -> Values:
        """The length of the whole scan.

        Args:
            schedule: The rows of all segments.
            smooth: As for `plays`.
        """
        return (self.plays(schedule, smooth) * (schedule.tsat_s + schedule.trec_s)).sum()


def _likeness(entry: tuple[Segment, slice]) -> object:
    """Equal for segments that one loop over images can play."""
    segment, rows = entry
    return rows.start if segment.playback else replace(segment, images=None, name="")

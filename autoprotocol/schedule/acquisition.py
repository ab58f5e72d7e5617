"""What a scan needs besides its schedule, and the events that the two make."""

import math
from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.events import Delay, Events, Spoiler
from autoprotocol.schedule.hardware import Hardware
from autoprotocol.schedule.readout import FID_S, Readout
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation
from autoprotocol.units import Values

MAX_PULSES = 500_000


class Acquisition(NamedTuple):
    b0_t: float
    saturation: Saturation = Saturation()
    readout: Readout = Readout()
    hardware: Hardware = Hardware()
    dummy_images: int = 0
    """How often the first image is played before it is recorded."""
    settle_s: float = 0.0
    """If not 0, each image is in its own steady state, and a file plays it this long before."""

    @property
    def is_plain(self) -> bool:
        """Whether every saturation is one continuous wave, which is the cheapest to solve."""
        return self.saturation.is_plain

    def events(self, schedule: Schedule) -> Events:
        """Of each image, played once."""
        saturation, readout = self.saturation, self.readout
        return (
            saturation.event(
                units.ut_to_rad_s(schedule.b1_ut),
                units.ppm_to_rad_s(schedule.offset_ppm, self.b0_t),
                schedule.tsat_s,
            ),
            Spoiler(),
            Delay(readout.delay_s - saturation.margin_s),
            *readout.events(units.deg_to_rad(schedule.flip_deg)),
            Delay(schedule.trec_s - (readout.delay_s + readout.span_s + saturation.margin_s)),
        )

    def with_dummies(self, schedule: Schedule) -> Schedule:
        if not self.dummy_images:
            return schedule
        rows = np.maximum(np.arange(-self.dummy_images, schedule.images), 0)
        return Schedule(*(field[rows] for field in schedule))

    def with_whole_pulses(self, schedule: Schedule) -> Schedule:
        """At the same TRs."""
        tsat_s = self.saturation.whole(schedule.tsat_s)
        trec_s = np.round(schedule.trec_s + (schedule.tsat_s - tsat_s), 12)
        return schedule._replace(tsat_s=tsat_s, trec_s=trec_s)

    def plays(self, schedule: Schedule, smooth: bool = False) -> Values:
        """How often each image is played. Only the last time is recorded.

        `smooth` gives an upper bound that has a gradient, and makes the time linear in each TR.
        """
        if not self.settle_s:
            return 1 + self.dummy_images * (np.arange(schedule.images) == 0)
        settling = self.settle_s / (schedule.tsat_s + schedule.trec_s)
        return settling + 2 if smooth else np.ceil(settling - 1e-9).astype(int) + 1

    def excess_of_pulses(self, schedule: Schedule) -> str | None:
        """In words, if a file of this schedule would hold too many."""
        count = (
            self.plays(schedule) * (self.saturation.pulses(schedule.tsat_s) + self.readout.shots)
        ).sum()
        if count <= MAX_PULSES:
            return None
        return f"{count:,.0f} pulses, but the limit is {MAX_PULSES:,}. Use fewer or longer ones."

    def time_s(self, schedule: Schedule, smooth: bool = False) -> Values:
        return (self.plays(schedule, smooth) * (schedule.tsat_s + schedule.trec_s)).sum()

    # A file needs real time for what the model does in an instant.

    @property
    def shortest_gap_s(self) -> float:
        spoiler_s = self.hardware.shortest_spoiler_s * self.saturation.spoiled
        return round(2 * self.saturation.margin_s + self.hardware.rf_pause_s + spoiler_s, 9)

    @property
    def shortest_delay_s(self) -> float:
        on, readout = self.hardware, self.readout
        lead_s = readout.epi.select.duration_s / 2 if readout.epi else readout.pulse_s / 2
        needed_s = self.saturation.margin_s + on.rf_pause_s + on.shortest_spoiler_s + lead_s
        return _whole_ms(needed_s)

    @property
    def shortest_spacing_s(self) -> float:
        """Between the centres of a readout's pulses, with an ADC and a spoiler or a crusher."""
        on = self.hardware
        return on.up(self.readout.pulse_s + on.rf_pause_s + FID_S + 60e-6 + on.shortest_spoiler_s)

    @property
    def readout_s(self) -> float:
        """From the first excitation until the next saturation can start."""
        on, readout = self.hardware, self.readout
        if readout.epi:
            return _whole_ms(readout.epi.end_s + on.shortest_spoiler_s + on.rf_pause_s)
        return _whole_ms(readout.span_s + self.shortest_spacing_s)

    @property
    def vendor_s(self) -> float:
        """The readout that a hybrid file calls. The next pulse's dead time follows it."""
        own_s = round(self.readout_s - _whole_ms(self.hardware.rf_pause_s), 9)
        return self.hardware.up(self.readout.vendor_s or own_s)

    @property
    def shortest_trec_s(self) -> float:
        busy_s = max(self.readout_s, self.vendor_s + self.hardware.rf_pause_s)
        return self.hardware.up(self.readout.delay_s + busy_s + self.saturation.margin_s)


def _whole_ms(time_s: float) -> float:
    return math.ceil(time_s * 1000 - 1e-6) / 1000

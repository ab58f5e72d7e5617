"""The one description of a scan: solvers play these events and exporters write them.

A scan is one tuple of events, repeated for each image. A field is an array with one value for
each image, or a scalar that all images share, so nothing unrolls under `jit`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values


class Rf(NamedTuple):
    """RF of constant amplitude and frequency, along x."""

    amplitude_rad_s: Values
    offset_rad_s: Values
    duration_s: Values


class Delay(NamedTuple):
    """Relaxation and exchange without RF."""

    duration_s: Values


class Spoiler(NamedTuple):
    """Removes all transverse magnetization, in no time."""


class Excitation(NamedTuple):
    """Turns water alone about x, in no time."""

    flip_rad: Values


class Adc(NamedTuple):
    """Records water's transverse magnetization, in no time."""


Event: TypeAlias = Rf | Delay | Spoiler | Excitation | Adc
Events: TypeAlias = tuple[Event, ...]


class Acquisition(NamedTuple):
    """What a scan needs besides its schedule."""

    b0_t: float
    delay_s: float


def compile_events(schedule: Schedule, acquisition: Acquisition) -> Events:
    """Continuous saturation, a single excitation `delay_s` later, and the rest of `trec_s`."""
    return (
        Rf(
            units.ut_to_rad_s(schedule.b1_ut),
            units.ppm_to_rad_s(schedule.offset_ppm, acquisition.b0_t),
            schedule.tsat_s,
        ),
        Spoiler(),
        Delay(np.asarray(acquisition.delay_s)),
        Excitation(units.deg_to_rad(schedule.flip_deg)),
        Adc(),
        Spoiler(),
        Delay(schedule.trec_s - acquisition.delay_s),
    )

"""What the public ParaVision 360 fingerprinting method plays as its table says.

The method works out one shortest TR, from the first row's Tsat and its own readout, and raises
every TR to it. It clamps offsets, and refuses other values that are out of its range.
"""

import math
from typing import NamedTuple

import numpy as np

from autoprotocol.schedule import readout as readouts
from autoprotocol.schedule import targets
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule

READOUT_S = 0.1
"""The allowance for the method's readout, from its excitation until it can saturate again."""
MAX_B1_UT = 50.0
MAX_OFFSET_PPM = 100.0
FLIP_ABOVE_DEG = 1.0
MAX_FLIP_DEG = 90.0
LEAST_LOCK_PPM = 0.01
"""A tip is played as a power at a fixed phase, which is right above water alone. At 0 ppm the
method plays a balanced lock with two 180° pulses."""
_SAME_S = 1e-9


class Misplay(NamedTuple):
    """Why the method would not play a schedule as it is modelled."""

    reason: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.reason}. {self.remedy}"


def least_recovery_s(acquisition: Acquisition) -> float:
    """The time that the method needs after a saturation, on the raster."""
    assert acquisition.protocol.standard
    saturation, readout = acquisition.protocol.standard
    method_s = readout.vendor_s or READOUT_S
    busy_s = max(method_s, readouts.busy_s(readout, acquisition.hardware))
    needed_ms = math.ceil(1000 * (readout.delay_s + busy_s + saturation.margin_s) - 1e-6)
    return acquisition.hardware.up(needed_ms / 1000)


def is_spin_lock(acquisition: Acquisition) -> bool:
    """Whether a table of this protocol would stand for spin-locks."""
    standard = acquisition.protocol.standard
    return bool(standard and standard[0].tips)


def spare_time_s(schedule: Schedule) -> float:
    """The longest time that the method can spend after a saturation, and still keep every TR."""
    return float(_spare_times_s(schedule).min())


def _spare_times_s(schedule: Schedule) -> np.ndarray:
    return np.asarray(schedule.trec_s - np.maximum(schedule.tsat_s[0] - schedule.tsat_s, 0))


def stretched_trs(schedule: Schedule, recovery_s: float) -> str | None:
    """Say which TRs the method would lengthen, or return None if it keeps them all.

    Args:
        schedule: As NumPy arrays.
        recovery_s: The result of `least_recovery_s`.
    """
    tr_s = schedule.tsat_s + schedule.trec_s
    floor_s = tr_s - _spare_times_s(schedule) + recovery_s
    short = np.flatnonzero(tr_s < floor_s - _SAME_S)
    if not short.size:
        return None
    first = short[0]
    whose = "the first image's" if schedule.tsat_s[0] > schedule.tsat_s[first] else "its"
    return (
        f"a Bruker method would lengthen {short.size} of {schedule.images} TRs: that of image "
        f"{first + 1} is {1000 * tr_s[first]:.6g} ms, and {whose} Tsat and the readout need "
        f"{1000 * floor_s[first]:.6g} ms"
    )


def misplay(schedule: Schedule, acquisition: Acquisition, seven_columns: bool) -> Misplay | None:
    """Find the first way in which the method would depart from a table of this schedule.

    Args:
        schedule: As NumPy arrays.
        acquisition: The pulses and the readout that the schedule is modelled with.
        seven_columns: Whether the table has the columns for a spin-lock.
    """
    if problem := targets.unplayable_sequence("bruker", acquisition):
        return Misplay(*problem)
    remedy = "Run `optimize` with scanner.target set to bruker, starting from this schedule."
    is_locked = is_spin_lock(acquisition) & schedule.is_saturated
    for field, is_wrong, needed in (
        ("flip_deg", schedule.flip_deg <= FLIP_ABOVE_DEG, f"above {FLIP_ABOVE_DEG:g}"),
        ("flip_deg", schedule.flip_deg > MAX_FLIP_DEG, f"up to {MAX_FLIP_DEG:g}"),
        ("tsat_s", schedule.tsat_s <= 0, "above 0"),
        ("b1_ut", schedule.b1_ut > MAX_B1_UT, f"up to {MAX_B1_UT:g}"),
        (
            "offset_ppm",
            schedule.is_saturated & (np.abs(schedule.offset_ppm) > MAX_OFFSET_PPM),
            f"from {-MAX_OFFSET_PPM:g} to {MAX_OFFSET_PPM:g}",
        ),
        (
            "offset_ppm",
            is_locked & (schedule.offset_ppm < LEAST_LOCK_PPM),
            f"from {LEAST_LOCK_PPM:g} up for a spin-lock, whose tips have no sign",
        ),
    ):
        for image in np.flatnonzero(is_wrong)[:1]:
            value = getattr(schedule, field)[image]
            return Misplay(
                f"a Bruker method needs {field} {needed}, and image {image + 1} has {value:g}",
                remedy,
            )
    if stretched := stretched_trs(schedule, least_recovery_s(acquisition)):
        return Misplay(stretched, remedy)
    if is_locked.any() and not seven_columns:
        return Misplay("a table of five columns cannot ask for a spin-lock", "Use bruker-7.")
    return None

"""The saturation that a file's pulses play, if they are a continuous wave or a regular train."""

import math
from typing import NamedTuple

import numpy as np

from autoprotocol.schedule.events import Rf
from autoprotocol.schedule.recording import IrreducibleError, Pulse
from autoprotocol.schedule.saturation import TIP_S, Saturation, Tips

SAME_S = 1e-6
_SAME_RAD = 0.02
_SAME_SHAPE = 0.01  # the RMS difference of two shapes whose own RMS is 1
_LONGEST_TIP_S = 0.02


class Recognized(NamedTuple):
    """One image's saturation. A single pulse shows neither `gap_s` nor `spoiled`."""

    start_s: float
    tsat_s: float
    pulse: Rf
    gap_s: float | None
    spoiled: bool | None
    is_locked: bool


def recognize(pulses: list[Pulse], spoilers_s: list[float]) -> Recognized:
    """Describe these pulses as one train, or raise `IrreducibleError`."""
    is_locked = len(pulses) % 3 == 0 and all(
        _is_lock(*pulses[i : i + 3]) for i in range(0, len(pulses), 3)
    )
    train = pulses[1::3] if is_locked else pulses
    first = train[0]
    if not all(pulse.is_like(first) for pulse in train):
        raise IrreducibleError(f"has {len(pulses)} pulses before its excitation, not all alike")
    gap_s = spoiled = None
    if len(train) > 1:
        starts_s = [pulse.start_s for pulse in train]
        gaps_s = np.diff(starts_s) - first.duration_s
        spoiled_gaps = set(np.searchsorted(starts_s, spoilers_s)) & set(range(1, len(train)))
        if np.ptp(gaps_s) > SAME_S or 0 < len(spoiled_gaps) < len(gaps_s):
            raise IrreducibleError("has gaps between its pulses that are not all alike")
        gap_s = round(float(gaps_s.mean()), 7)
        spoiled = bool(spoiled_gaps)
        phase_steps = np.diff([pulse.rf.phase_rad for pulse in train])
        # A spin-lock leaves water along z, so each may have a phase of its own.
        if not (spoiled or is_locked) and not all(map(_is_whole_turns, phase_steps)):
            raise IrreducibleError("has pulses whose phase does not go on from the one before")
    tsat_s = train[-1].end_s - first.start_s
    return Recognized(first.start_s, tsat_s, first.rf, gap_s, spoiled, is_locked)


def check_same(played: Recognized, expected: Saturation) -> None:
    """Raise `IrreducibleError`, with the key to change, if the scenario has other pulses."""
    pulse_s = float(played.pulse.duration_s)
    if played.gap_s is not None and not expected.pulse_s:
        raise IrreducibleError(
            f"has pulses of {pulse_s:g} s with gaps of {played.gap_s:g} s, and the scenario has "
            "one pulse. Set saturation.pulse, pulse_s and gap_s"
        )
    values = played.pulse.shape.resampled(len(expected.shape))
    shape_distance2 = 2 - 2 * abs(np.mean(values * expected.shape.values.conj()))
    lock = f"{'a' if played.is_locked else 'no'} spin-lock"
    gaps = f"{'' if played.spoiled else 'un'}spoiled gaps"
    gap_s = played.gap_s or expected.gap_s
    for differs, what, key in (
        (played.is_locked != bool(expected.tips), lock, "pulse"),
        (
            abs(pulse_s - (expected.pulse_s or pulse_s)) > SAME_S,
            f"pulses of {pulse_s:g} s",
            "pulse_s",
        ),
        (abs(gap_s - expected.gap_s) > SAME_S, f"gaps of {gap_s} s", "gap_s"),
        (played.spoiled not in (None, expected.spoiled), gaps, "spoil"),
        (shape_distance2 > _SAME_SHAPE**2, "another pulse shape", "pulse"),
    ):
        if differs:
            raise IrreducibleError(f"has {what}, unlike the scenario. Change saturation.{key}")


def _is_lock(down: Pulse, lock: Pulse, up: Pulse) -> bool:
    """Whether these tips turn water onto the lock's effective field and back."""
    ideal = Saturation(tips=Tips(TIP_S, 0))
    amplitude_rad_s = np.array(abs(lock.rf.amplitude_rad_s))
    tilt_rad = TIP_S * float(ideal.tip_rad_s(amplitude_rad_s, np.array(lock.rf.offset_rad_s)))
    return all(
        tip.rf.offset_rad_s == 0
        and tip.duration_s < _LONGEST_TIP_S
        and abs(tip.area_rad * np.exp(-1j * lock.rf.phase_rad) - turn * tilt_rad) < _SAME_RAD
        for tip, turn in ((down, -1j), (up, 1j))
    )


def _is_whole_turns(angle_rad: float) -> bool:
    return abs(math.remainder(angle_rad, 2 * math.pi)) < _SAME_RAD

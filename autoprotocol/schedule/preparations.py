"""Blocks that prepare the magnetization with short pulses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.schedule.block import Block
from autoprotocol.schedule.events import Delay, Events, Rf, Spoiler, duration_s
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.shapes import Shape, named_shape, whole_steps

PEAK_UT = 12.0
"""The amplitude of adiabatic and hard pulses, unless the scanner's limit is lower."""
_TRUNCATION = 4.0  # sech(4) is 3.7%
_ADIABATIC_STEPS = 80
_FAT_STEPS = 40
_FAT_PULSE_S_T = 0.024  # 8 ms at 3 T, so that the pulse's band in ppm is the same at any field


def _peak_rad_s(b1_ut: float | None, hardware: Hardware) -> float:
    return units.ut_to_rad_s(b1_ut or min(PEAK_UT, hardware.max_b1_peak_ut))


def _hard_pulse(flip_deg: float, phase_deg: float, b1_ut: float | None, hardware: Hardware) -> Rf:
    """A block pulse on resonance, as short as the amplitude and the raster allow."""
    flip_rad = math.radians(flip_deg)
    pulse_s = hardware.up(flip_rad / _peak_rad_s(b1_ut, hardware))
    return Rf(flip_rad / pulse_s, 0.0, pulse_s, phase_rad=math.radians(phase_deg))


@dataclass(frozen=True)
class AdiabaticPulse(Block):
    """A hyperbolic secant pulse on water: B1 sech(βt), swept in frequency by tanh(βt).

    Args:
        pulse_s: Its length. The envelope starts at 3.7% of its peak.
        b1_ut: Its peak. By default 12 µT, or the scanner's limit if that is lower.
        bandwidth_hz: The sweep of a full passage.
        half_passage: End on resonance, which turns water by 90°. A full passage inverts it.
    """

    pulse_s: float = 0.01
    b1_ut: float | None = None
    bandwidth_hz: float = 1200.0
    half_passage: bool = False

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        steps = whole_steps(_ADIABATIC_STEPS, self.pulse_s, scanner.hardware.rf_raster_s)
        reach = _TRUNCATION * (1 if self.half_passage else 2)
        beta_t = reach * (np.arange(steps) + 0.5) / steps - _TRUNCATION
        mu = math.pi * self.bandwidth_hz * self.pulse_s / reach
        shape = Shape.of(np.cosh(beta_t) ** (-1 - 1j * mu))
        rms_rad_s = _peak_rad_s(self.b1_ut, scanner.hardware) / shape.peak
        return (Rf(rms_rad_s, 0.0, self.pulse_s, shape),)


@dataclass(frozen=True)
class CompositePulse(Block):
    """Hard pulses on water, with only the RF dead time between them.

    The default, 90°x 180°y 90°x, inverts across a wider range of B1 than one pulse does.

    Args:
        flips_deg: Each pulse's flip angle.
        phases_deg: Each pulse's phase.
        b1_ut: Their amplitude. By default 12 µT, or the scanner's limit if that is lower.
    """

    flips_deg: Sequence[float] = (90.0, 180.0, 90.0)
    phases_deg: Sequence[float] = (0.0, 90.0, 0.0)
    b1_ut: float | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.flips_deg) == len(self.phases_deg):
            raise InputError("a composite pulse needs one of phases_deg for each of flips_deg.")
        for name in ("flips_deg", "phases_deg"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        hardware = scanner.hardware
        events: Events = ()
        for flip_deg, phase_deg in zip(self.flips_deg, self.phases_deg):
            pulse = _hard_pulse(flip_deg, phase_deg, self.b1_ut, hardware)
            events += (Delay(hardware.rf_pause_s), pulse)
        return events[1:]


class _Timed(Block):
    """A block of fixed pulses, whose delays stretch to `duration_s` or else to Tsat."""

    duration_s: float | None

    @property
    def fills_tsat(self) -> bool:
        return self.duration_s is None

    def _length_s(self, schedule: Schedule) -> units.Values | float:
        return schedule.tsat_s if self.duration_s is None else self.duration_s


@dataclass(frozen=True)
class InversionRecovery(_Timed):
    """An adiabatic inversion, a spoiler, and free relaxation.

    Args:
        duration_s: From the pulse's start to the next block. By default each image's `tsat_s`.
        pulse_s: The length of the pulse.
        b1_ut: Its peak. By default 12 µT, or the scanner's limit if that is lower.
        bandwidth_hz: Its frequency sweep.
    """

    duration_s: float | None = None
    pulse_s: float = 0.01
    b1_ut: float | None = None
    bandwidth_hz: float = 1200.0

    def shortest_tsat_s(self, hardware: Hardware) -> float:
        return hardware.up(self.pulse_s + hardware.spoiler_pause_s)

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        pulse = AdiabaticPulse(self.pulse_s, self.b1_ut, self.bandwidth_hz)
        wait = Delay(self._length_s(schedule) - self.pulse_s)
        return (*pulse.events(schedule, scanner), Spoiler(), wait)


@dataclass(frozen=True)
class SaturationRecovery(_Timed):
    """Adiabatic 90° pulses that null water, each followed by a spoiler, and free relaxation.

    Args:
        duration_s: From the first pulse's start to the next block. By default each image's
            `tsat_s`.
        pulses: How many half passages.
        pulse_s: The length of each.
        b1_ut: Their peak. By default 12 µT, or the scanner's limit if that is lower.
        bandwidth_hz: Twice their frequency sweep.
    """

    duration_s: float | None = None
    pulses: int = 3
    pulse_s: float = 0.008
    b1_ut: float | None = None
    bandwidth_hz: float = 1200.0

    def shortest_tsat_s(self, hardware: Hardware) -> float:
        return hardware.up(self.pulses * (self.pulse_s + hardware.spoiler_pause_s))

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        passage = AdiabaticPulse(self.pulse_s, self.b1_ut, self.bandwidth_hz, half_passage=True)
        period = (Delay(scanner.hardware.spoiler_pause_s), *passage.events(schedule, scanner))
        events = ((*period, Spoiler()) * self.pulses)[1:]
        return (*events, Delay(self._length_s(schedule) - duration_s(events)))


@dataclass(frozen=True)
class T2Preparation(_Timed):
    """90°x, evenly spaced 180° pulses about +y and -y in turn, 90°-x, and a spoiler.

    Args:
        duration_s: From the first pulse's start to the last one's end. By default each image's
            `tsat_s`.
        refocusings: How many 180° pulses.
        b1_ut: The hard pulses' amplitude. By default 12 µT, or the scanner's limit if that is
            lower.
    """

    duration_s: float | None = None
    refocusings: int = 2
    b1_ut: float | None = None

    def shortest_tsat_s(self, hardware: Hardware) -> float:
        pauses_s = 2 * self.refocusings * (hardware.rf_pause_s + hardware.raster_s)
        return hardware.up(self._pulses_s(hardware) + pauses_s)

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        hardware = scanner.hardware
        free_s = self._length_s(schedule) - self._pulses_s(hardware)
        half_spacing = Delay(free_s / (2 * self.refocusings))
        events: Events = (_hard_pulse(90, 0, self.b1_ut, hardware),)
        for index in range(self.refocusings):
            refocusing = _hard_pulse(180, 90 * (-1) ** index, self.b1_ut, hardware)
            events += (half_spacing, refocusing, half_spacing)
        return (*events, _hard_pulse(90, 180, self.b1_ut, hardware), Spoiler())

    def _pulses_s(self, hardware: Hardware) -> float:
        flips_deg = (90, 90, *[180] * self.refocusings)
        return float(duration_s([_hard_pulse(x, 0, self.b1_ut, hardware) for x in flips_deg]))


@dataclass(frozen=True)
class FatSaturation(Block):
    """A Gaussian pulse on the fat resonance, and a spoiler.

    It also saturates the pools that lie there, such as the NOE and the semisolid pool.

    Args:
        offset_ppm: From water.
        flip_deg: On that resonance.
        pulse_s: Its length. By default 8 ms at 3 T, and inversely proportional to the field.
    """

    offset_ppm: float = -3.45
    flip_deg: float = 110.0
    pulse_s: float | None = None

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        hardware = scanner.hardware
        pulse_s = self.pulse_s or hardware.up(_FAT_PULSE_S_T / scanner.b0_t, ticks=4)
        shape = named_shape("gaussian", whole_steps(_FAT_STEPS, pulse_s, hardware.rf_raster_s))
        amplitude_rad_s = math.radians(self.flip_deg) / (shape.area * pulse_s)
        offset_rad_s = scanner.ppm_to_rad_s(self.offset_ppm)
        return (Rf(amplitude_rad_s, offset_rad_s, pulse_s, shape), Spoiler())

"""How an image's B1, Tsat and offset are played: as a continuous wave, or as a train of pulses."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.block import Block
from autoprotocol.schedule.events import ISOCHROMATS, Delay, Events, Rf, Spoiler, Train
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.record import PHYSICAL_RANGE, Schedule
from autoprotocol.schedule.shapes import BLOCK, Shape
from autoprotocol.units import Values, namespace

TIP_S = 1e-3
_QUARTER_TURN_BACK = Shape((-1j,))


class Tips(NamedTuple):
    """A spin-lock's pulses on resonance, which turn water onto the effective field and back."""

    duration_s: float
    pause_s: float
    """Between a tip and the lock."""


@dataclass(frozen=True)
class Saturation(Block):
    """Saturation with each image's B1, Tsat and offset, followed by a spoiler.

    Args:
        pulse_s: The length of a train's pulses, so that Tsat is n (pulse_s + gap_s) - gap_s.
            Without it, one pulse fills Tsat.
        gap_s: From one pulse's end to the next one's start.
        shape: The envelope of a train's pulses. B1 is its RMS.
        tips: They make each pulse a spin-lock. Their time comes out of the gaps, the delay before
            the readout and the recovery.
        spoiled: Whether each gap holds a spoiler.
        isochromats: How many stand for a voxel under a train.
    """

    pulse_s: float | None = None
    gap_s: float = 0.0
    shape: Shape = BLOCK
    tips: Tips | None = None
    spoiled: bool = False
    isochromats: int = ISOCHROMATS

    @property
    def fills_tsat(self) -> bool:
        return True

    @property
    def overhang_s(self) -> float:
        return 2 * self.margin_s

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        amplitude_rad_s = units.ut_to_rad_s(schedule.b1_ut)
        offset_rad_s = units.ppm_to_rad_s(schedule.offset_ppm, scanner.b0_t)
        return (self._event(amplitude_rad_s, offset_rad_s, schedule.tsat_s), Spoiler())

    def shortest_gap_s(self, hardware: Hardware) -> float:
        """The least gap that holds the tips, the RF dead times and any spoiler.

        Args:
            hardware: The scanner's limits.
        """
        spoiler_s = hardware.shortest_spoiler_s * self.spoiled
        return round(2 * self.margin_s + hardware.rf_pause_s + spoiler_s, 9)

    @property
    def is_plain(self) -> bool:
        """Whether it is one unbroken block pulse."""
        return self.shape == BLOCK and not (self.tips or self.gap_s or self.spoiled)

    @property
    def margin_s(self) -> float:
        """How far RF reaches beyond each end of a pulse."""
        return sum(self.tips) if self.tips else 0.0

    def pulses(self, tsat_s: Values) -> Values:
        """The number of pulses, which is whole only for the right Tsat.

        Args:
            tsat_s: Below one pulse's length, the count falls linearly to 0.
        """
        xp = namespace(tsat_s)
        if self.pulse_s is None:
            return xp.where(tsat_s > 0, 1.0, 0.0)
        count = (tsat_s + self.gap_s) / (self.pulse_s + self.gap_s)
        return xp.where(count < 1, tsat_s / self.pulse_s, count)

    def whole(self, tsat_s: Values, towards: int = 0) -> np.ndarray:
        """Round Tsat to a whole number of pulses.

        Args:
            tsat_s: Of each image.
            towards: 1 rounds up, -1 down, and 0 to the nearest.
        """
        if self.pulse_s is None:
            return np.asarray(tsat_s)
        count = np.round(self.pulses(np.asarray(tsat_s)) + towards * (0.5 - 1e-6))
        return np.maximum(count * (self.pulse_s + self.gap_s) - self.gap_s, 0).round(9)

    def tip_rad_s(self, amplitude_rad_s: Values, offset_rad_s: Values) -> Values:
        """The first tip's amplitude. Its sign follows the offset's, as the field's tilt does.

        Args:
            amplitude_rad_s: Of the spin-lock.
            offset_rad_s: Of the spin-lock.
        """
        xp = namespace(amplitude_rad_s, offset_rad_s)
        if self.tips is None:
            return xp.zeros_like(amplitude_rad_s)
        angle_rad = xp.arctan2(amplitude_rad_s, xp.abs(offset_rad_s) + 1e-6)
        return xp.where(offset_rad_s < 0, -angle_rad, angle_rad) / self.tips.duration_s

    def _event(self, amplitude_rad_s: Values, offset_rad_s: Values, tsat_s: Values) -> Rf | Train:
        if self.is_plain:
            return Rf(amplitude_rad_s, offset_rad_s, tsat_s)
        pulse = Rf(amplitude_rad_s, offset_rad_s, self.pulse_s or tsat_s, self.shape)
        train = Train(pulse, 0.0, True, 1.0, 1, self.isochromats)
        if self.tips:
            amplitude = self.tip_rad_s(amplitude_rad_s, offset_rad_s) * (tsat_s > 0)
            tip = Rf(amplitude, 0.0, self.tips.duration_s, _QUARTER_TURN_BACK)
            train = train._replace(lead=(tip, Delay(self.tips.pause_s)))
        if self.pulse_s is None:
            return train
        return train._replace(
            gap_s=self.gap_s - 2 * self.margin_s,
            spoiled=self.spoiled,
            pulses=self.pulses(tsat_s),
            most_pulses=math.ceil(self.pulses(np.asarray(PHYSICAL_RANGE["tsat_s"][1])) + 1e-3),
        )

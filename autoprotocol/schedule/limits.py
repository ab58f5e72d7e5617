"""What a schedule may do: bounds on each value, a time budget and a power budget."""

import math
from typing import NamedTuple

import numpy as np

from autoprotocol.schedule.record import Schedule

RASTER_S = 10e-6
"""Every duration in a sequence file is a multiple of this."""
MIN_DELAY_S = 2e-3
"""Room for a spoiler and half the excitation, after saturation."""
_MIN_READOUT_S = 4e-3
"""Room for the rest of the excitation, the ADC and a second spoiler."""
MAX_IMAGES = 1000

PHYSICAL_RANGE = {
    "b1_ut": (0.0, 100.0),
    "tsat_s": (0.0, 100.0),
    "offset_ppm": (-2000.0, 2000.0),
    "flip_deg": (0.0, 180.0),
    "trec_s": (0.0, 100.0),
}
"""Beyond these, a value is taken for a mistake of units."""

_ROUNDING = 1 + 1e-12  # 30 × 0.7 s must fit in 21 s


class Bound(NamedTuple):
    """One value for all images or one for each. A held value has equal ends."""

    low: float | tuple[float, ...]
    high: float | tuple[float, ...]
    shared: bool = False


class Limits(NamedTuple):
    """Limits for one image count. `bounds` follows the order of a schedule's fields."""

    images: int
    bounds: tuple[Bound, ...]
    max_time_s: float
    max_b1_rms_ut: float = math.inf

    @property
    def low(self) -> Schedule:
        return Schedule(*(np.full(self.images, bound.low, float) for bound in self.bounds))

    @property
    def high(self) -> Schedule:
        return Schedule(*(np.full(self.images, bound.high, float) for bound in self.bounds))

    def bound(self, field: str) -> Bound:
        return self.bounds[Schedule._fields.index(field)]

    def gentlest(self) -> Schedule:
        """A schedule on the raster that meets the power budget if any does, within the time.

        It has the lowest B1, spends spare time on recovery, and spends what is still left on
        saturating for longer where that B1 is below the budget's.
        """
        low, high = self.low, self.high
        excess = np.asarray(low.b1_ut) ** 2 - self.max_b1_rms_ut**2
        if self.bound("tsat_s").shared:
            excess = excess.mean()
        schedule = low
        for field, helps in (("trec_s", True), ("tsat_s", excess < 0)):
            room = (getattr(high, field) - getattr(low, field)) * helps
            if room.any():
                part = np.clip((self.max_time_s - schedule.time_s) / room.sum(), 0, 1)
                extra = np.floor(part * room / RASTER_S + 1e-6) * RASTER_S
                schedule = schedule._replace(**{field: np.round(getattr(low, field) + extra, 5)})
        return schedule

    def fits_time(self, schedule: Schedule) -> bool:
        return bool(schedule.time_s <= self.max_time_s * _ROUNDING)

    def fits_power(self, schedule: Schedule) -> bool:
        return bool(schedule.b1_rms_ut <= self.max_b1_rms_ut * _ROUNDING)

    def breaches(self, schedule: Schedule) -> list[str]:
        """Each limit that the schedule breaks, in words."""
        found = []
        if schedule.images != self.images:
            found.append(f"it has {schedule.images} images, not {self.images}")
        if not self.fits_time(schedule):
            found.append(f"it takes {schedule.time_s:.6g} s, and max_time_s is {self.max_time_s:g}")
        if not self.fits_power(schedule):
            found.append(
                f"its B1 RMS is {schedule.b1_rms_ut:.4g} µT, "
                f"and max_b1_rms_ut is {self.max_b1_rms_ut:g}"
            )
        for field, values, bound in zip(Schedule._fields, schedule, self.bounds):
            if np.size(bound.low) not in (1, schedule.images):
                continue
            outside = (values < np.asarray(bound.low)) | (values > np.asarray(bound.high))
            if outside.any():
                found.append(f"{field} is out of bounds in {outside.sum()} of its images")
            elif bound.shared and np.ptp(values) > 0:
                found.append(f"{field} is not the same in all images")
        return found


def shortest_trec_s(delay_s: float) -> float:
    return round(delay_s + _MIN_READOUT_S, 9)


def unphysical(schedule: Schedule) -> tuple[int, str] | None:
    """The first image with a value that no scan has, and that value in words."""
    for field, values in schedule._asdict().items():
        low, high = PHYSICAL_RANGE[field]
        for index in np.flatnonzero(~((values >= low) & (values <= high)))[:1]:
            hint = " TR must be at least Tsat." if field == "trec_s" else ""
            return index, f"{field} comes to {values[index]:g}, outside {low:g} to {high:g}.{hint}"
    return None


def off_raster(duration_s: np.ndarray) -> np.ndarray:
    ticks = duration_s / RASTER_S
    return np.abs(ticks - np.round(ticks)) > 1e-4

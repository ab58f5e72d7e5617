"""What a schedule may do: bounds on each value, budgets of time and power, the scanner's limits."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autoprotocol.schedule import bruker, power
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values, namespace

_ROUNDING = 1 + 1e-12  # 30 × 0.7 s must fit in 21 s


class Limits(NamedTuple):
    """The limits on a schedule of one length. All segments share those on time and power."""

    acquisition: Acquisition
    images: int
    bounds: tuple[Bound, ...]
    """In the order of a schedule's fields."""
    max_time_s: float
    max_b1_rms_ut: float = math.inf
    """It leaves out the readout. The scanner's limit of that name counts all RF."""
    tr_floor: bool = False
    """Whether every TR must hold the first image's Tsat and a readout, as in a Bruker method.
    The schedule `low` then has to keep that floor too."""

    @property
    def low(self) -> Schedule:
        """Each value at its least."""
        return Schedule(*(bound.ends(self.images)[0] for bound in self.bounds))

    @property
    def high(self) -> Schedule:
        """Each value at its largest."""
        return Schedule(*(bound.ends(self.images)[-1] for bound in self.bounds))

    def bound(self, field: str) -> Bound:
        """The bound of one field.

        Args:
            field: Its name, such as "b1_ut".
        """
        return self.bounds[Schedule._fields.index(field)]

    def with_bound(self, field: str, bound: Bound) -> Limits:
        """The same limits, with one bound replaced.

        Args:
            field: Its name, such as "b1_ut".
            bound: The new one.
        """
        pairs = zip(Schedule._fields, self.bounds)
        return self._replace(bounds=tuple(bound if name == field else old for name, old in pairs))

    def pooled(self, field: str, values: Values, reduce: Callable[[Any], Any]) -> Any:
        """Give all images that share a field's value one value. Differentiable.

        Args:
            field: Its name, such as "b1_ut".
            values: (image,).
            reduce: From a group's values to that one, such as their mean.
        """
        groups = self.bound(field).groups(self.images)
        for group in set(groups.tolist()) - {0}:
            is_member = groups == group
            values = namespace(values).where(is_member, reduce(values[is_member]), values)
        return values

    def gentlest(self) -> Schedule:
        """A schedule on the raster that meets the budget for power if any does, within the time.

        It has the lowest B1 and spends spare time on recovery. If that is not enough, it spends
        what is left on saturating for longer where that B1 is below the budget's.
        """
        low = self.low
        acquisition = self.acquisition
        budget_ut = min(self.max_b1_rms_ut, acquisition.hardware.max_b1_rms_ut)
        schedule = low._replace(trec_s=self._lengthened(low, "trec_s", True))
        if power.scan_rms_ut(schedule, acquisition, with_readout=True) <= budget_ut:
            return schedule
        shorter, longer = (
            power.energies(low._replace(tsat_s=np.full(self.images, tsat_s)), acquisition)
            for tsat_s in (100.0, 101.0)
        )
        excess = longer.preparation - shorter.preparation - budget_ut**2
        helps = self.pooled("tsat_s", excess, np.mean) < 0
        tsat_s = acquisition.whole_tsat_s(self._lengthened(schedule, "tsat_s", helps), -1)
        return self.written_above_tr_floor(schedule._replace(tsat_s=tsat_s))

    def _lengthened(self, schedule: Schedule, field: str, helps: Values | bool) -> np.ndarray:
        """The values of a time that spend what is spare, in the images where that `helps`."""
        least_s = getattr(self.low, field)
        room_s = (getattr(self.high, field) - least_s) * helps
        now_s, most_s = (
            self.acquisition.time_s(schedule._replace(**{field: least_s + added_s}), smooth=True)
            for added_s in (0, room_s)
        )
        fraction = np.clip((self.max_time_s - now_s) / max(most_s - now_s, 1e-12), 0, 1)
        raster_s = self.acquisition.hardware.raster_s
        return np.round(least_s + np.floor(fraction * room_s / raster_s + 1e-6) * raster_s, 9)

    def above_tr_floor(self, schedule: Schedule) -> Schedule:
        """Shorten the first Tsat until the shortest TR holds it. Differentiable.

        That changes one value, where longer TRs would take time from every image.

        Args:
            schedule: Within the bounds.
        """
        if not self.tr_floor:
            return schedule
        xp = namespace(*schedule)
        shortest_tr_s = (schedule.tsat_s + schedule.trec_s).min()
        room_s = shortest_tr_s - bruker.least_recovery_s(self.acquisition)
        longest_s = xp.maximum(room_s, self.low.tsat_s[0])
        is_cut = (np.arange(self.images) == 0) & (schedule.tsat_s > longest_s)
        return schedule._replace(tsat_s=xp.where(is_cut, longest_s, schedule.tsat_s))

    def written_above_tr_floor(self, schedule: Schedule) -> Schedule:
        """`above_tr_floor`, whose result stays exactly on the raster.

        Args:
            schedule: On the raster.
        """
        if not self.tr_floor:
            return schedule
        return schedule._replace(tsat_s=np.round(self.above_tr_floor(schedule).tsat_s, 9))

    def fits_time(self, schedule: Schedule) -> bool:
        """Whether the scan takes no more than `max_time_s`.

        Args:
            schedule: As NumPy arrays.
        """
        return bool(self.acquisition.time_s(schedule) <= self.max_time_s * _ROUNDING)

    def budget_breaches(self, schedule: Schedule) -> list[str]:
        """Describe each budget of time and power that a schedule exceeds.

        Args:
            schedule: As NumPy arrays.
        """
        messages = []
        if not self.fits_time(schedule):
            time_s = self.acquisition.time_s(schedule)
            messages.append(f"it takes {time_s:.6g} s, and max_time_s is {self.max_time_s:g}")
        rms_ut = power.scan_rms_ut(schedule, self.acquisition)
        if rms_ut > self.max_b1_rms_ut * _ROUNDING:
            messages.append(
                f"its B1 RMS is {rms_ut:.4g} µT, and max_b1_rms_ut is {self.max_b1_rms_ut:g}"
            )
        return messages

    def breaches(self, schedule: Schedule) -> list[str]:
        """Describe each limit that a schedule breaks.

        Args:
            schedule: As NumPy arrays.
        """
        messages = []
        if schedule.images != self.images:
            messages.append(f"it has {schedule.images} images, not {self.images}")
        messages += self.budget_breaches(schedule)
        for field, values, bound in zip(Schedule._fields, schedule, self.bounds):
            if np.size(bound.low) in (1, schedule.images):
                messages += _bound_breaches(field, np.asarray(values), bound)
        if self.tr_floor:
            stretched = bruker.stretched_trs(schedule, bruker.least_recovery_s(self.acquisition))
            messages += [stretched] if stretched else []
        return messages + scanner_breaches(schedule, self.acquisition)


def _bound_breaches(field: str, values: np.ndarray, bound: Bound) -> Sequence[str]:
    low, below, above, high = bound.ends(len(values))
    is_outside = (values < low) | (values > high) | ((below < values) & (values < above))
    if is_outside.any():
        return [f"{field} is out of bounds in {np.count_nonzero(is_outside)} of its images"]
    groups = bound.groups(len(values)) * (low < high)
    if any(np.ptp(values[groups == group]) for group in set(groups.tolist()) - {0}):
        return [f"{field} is not the same in all images"]
    return []


def scanner_breaches(schedule: Schedule, acquisition: Acquisition) -> list[str]:
    """Describe each of the scanner's limits that the schedule breaks."""

    def largest(field: str) -> float:
        pulses = (x for x, _ in power.pulses_of(schedule, acquisition) if x.role == "preparation")
        return max((x.largest(getattr(x.pulse, field)) for x in pulses), default=0.0)

    def duty_cycle(segment: Segment, rows: slice) -> Any:
        if not (saturation := segment.saturation):
            return segment.playback.min_duty_cycle if segment.playback else 0.0
        part = schedule.rows(rows)
        pulse_s = part.is_saturated * (saturation.pulse_s or part.tsat_s)
        pause_s = saturation.gap_s if saturation.pulse_s else part.trec_s
        return pulse_s / np.maximum(pulse_s + pause_s, 1e-9)

    measures = {
        "max_b1_peak_ut": lambda: power.peak_ut(schedule, acquisition),
        "max_pulse_s": lambda: largest("duration_s"),
        "max_duty_cycle": lambda: acquisition.per_image(schedule.images, duty_cycle).max(),
        "max_offset_ppm": lambda: largest("offset_rad_s") / acquisition.scanner.ppm_to_rad_s(1.0),
        "max_b1_rms_ut": lambda: power.scan_rms_ut(schedule, acquisition, with_readout=True),
        "max_b1_rms_10s_ut": lambda: power.worst_window_rms_ut(schedule, acquisition),
    }
    return [
        f"it reaches {value:.4g}, and scanner.{key} is {limit:g}"
        for key, measure in measures.items()
        if math.isfinite(limit := getattr(acquisition.hardware, key))
        and (value := measure()) > limit * _ROUNDING
    ]

"""A unit box whose every point is a schedule within the limits."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from autoprotocol.design.budgets import budgets, limits_power
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound, BoundLike
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.protocol import Protocol, Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation
from autoprotocol.schedule.stated_limits import protocol_limits
from autoprotocol.units import Values, namespace

# Each axis is linear below its scale and logarithmic above, so that one step size suits both
# a 3 ppm peak and a 50 ppm wing.
_SCALE = np.array([[3.0], [0.3], [3.0], [1e3], [0.3]])
_DECIMALS = (3, 3, 3, 1, 3)
_TSAT = Schedule._fields.index("tsat_s")
_SHORT_TSAT_S = 0.1  # a range below this is rounded to the raster, not to milliseconds
_NUDGE = 1e-6  # keeps a value at the edge of an excluded band on its own side, in float32
_MARGINS = (1e-6, *(1e-5 * 2.0**n for n in range(17)))
_FULL_SHARE = 0.25  # of an image in a window, from which it takes that window's whole cut in B1


class DesignSpace:
    """The schedules that some limits allow, as a unit box to search.

    Points are (field, image) arrays in [0, 1]. Held values ignore their coordinates. Make one with
    `DesignSpace.of`, or from a scenario with `design_space`.

    Args:
        limits: The protocol, its bounds and its budgets.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        ends = np.stack([bound.ends(limits.images) for bound in limits.bounds], axis=1)
        self._low, self._below, self._above, self._high = ends
        self._origin, self._band_start, band_end, end = np.arcsinh(ends / _SCALE)
        self._band = band_end - self._band_start
        self._is_learned = self._low < self._high
        # An excluded band takes no room in the box. A range with only two values left needs some.
        self._span = np.maximum(end - self._origin - self._band, 1e-6 * (self._band > 0))

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        scanner: Scanner,
        *,
        max_time_s: float,
        max_b1_rms_ut: float = math.inf,
        segments: Mapping[str, Mapping[str, BoundLike]] | None = None,
        **bounds: BoundLike,
    ) -> DesignSpace:
        """Make the space of a protocol, with its bounds narrowed to what the scanner can play.

        Args:
            protocol: Each of its segments needs a count of images.
            scanner: The field and the hardware limits.
            max_time_s: The longest scan.
            max_b1_rms_ut: The largest RMS of B1 during the scan, without the readout's pulses.
            segments: For a segment's name, bounds that replace the common ones.
            **bounds: Of `b1_ut`, `tsat_s`, `offset_ppm`, `flip_deg` and `trec_s`. Each is a number,
                `(low, high)` or a `Bound`. The first three are 0 if they are left out.

        Raises:
            InputError: If no schedule keeps all the limits.
        """
        acquisition = Acquisition(scanner.b0_t, protocol, scanner.hardware)
        return cls(protocol_limits(acquisition, bounds, segments or {}, max_time_s, max_b1_rms_ut))

    @property
    def acquisition(self) -> Acquisition:
        """The protocol on its scanner, as `simulate` and `export` take it."""
        return self.limits.acquisition

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a point: (field, image)."""
        return self._span.shape

    @property
    def segments(self) -> list[slice]:
        """The images of each segment that has a value to learn."""
        split = self.acquisition.protocol.split(self.limits.images)
        return [rows for _, rows in split if self._is_learned[:, rows].any()]

    @property
    def is_held(self) -> bool:
        """Whether there is nothing to learn."""
        return not self._is_learned.any()

    def locate(self, schedule: Schedule) -> Float[np.ndarray, "field image"]:
        """Find the point of a schedule, or the nearest one if it is out of bounds.

        Args:
            schedule: With this space's number of images.
        """
        along = np.arcsinh(self._outside_band(np.array(schedule)) / _SCALE)
        is_above = (self._band > 0) & (along > self._band_start + self._band / 2)
        along += np.where(is_above, _NUDGE - self._band, -_NUDGE * (self._band > 0)) - self._origin
        point = np.clip(along / np.where(self._span > 0, self._span, 1), 0, 1)
        return self._pooled(point, lambda group: group[-1])  # the first image may be a held M0

    def schedule(self, point: Values, margin: float = 0.0, time_margin: float = 0.0) -> Schedule:
        """Map a point to its schedule. Differentiable, in the array library of `point`.

        Times and then B1 shrink until the budgets hold. The TR floor is linear in the times, so it
        still holds after they are blended with others that keep it.

        Args:
            point: (field, image), in [0, 1].
            margin: The fraction of each limit on power and duty cycle to leave unused.
            time_margin: The fraction of the time to leave unused.
        """
        xp = namespace(point)
        along = self._origin + self._pooled(point, xp.mean) * self._span
        if self._band.any():
            along += self._band * (along > self._band_start)
        schedule = Schedule(*xp.where(self._is_learned, _SCALE * xp.sinh(along), self._low))
        schedule = self.limits.above_tr_floor(self._within_duty_cycle(schedule, margin))
        schedule = self._within_time(schedule, time_margin)
        return self._within_power(schedule, margin) if limits_power(self.limits) else schedule

    def rounded(self, point: Values) -> Schedule:
        """Give the schedule as it is written: in float64, in whole steps and exactly within limits.

        Args:
            point: (field, image), in [0, 1].
        """
        limits = self.limits
        acquisition = self.acquisition
        if (self._is_train & self._is_learned[_TSAT]).any():
            return self._with_whole_pulses(point)
        # Strictly inside where that is possible, so that no order of summing can exceed a budget.
        inside = limits._replace(
            max_time_s=limits.max_time_s * (1 - 1e-9),
            max_b1_rms_ut=limits.max_b1_rms_ut * (1 - 1e-9),
        )
        for required, margin in itertools.product((inside, limits), _MARGINS):
            # Rounding can add this much time, and no larger margin helps.
            most_s = 2e-3 * (limits.images + acquisition.dummy_images)
            exact = self._exact(point, margin, min(margin, most_s / limits.max_time_s))
            schedule = Schedule(*(np.round(x, n) + 0.0 for x, n in zip(exact, _DECIMALS)))
            tsat_s = np.where(self._high[_TSAT] < _SHORT_TSAT_S, exact.tsat_s, schedule.tsat_s)
            tsat_s, trec_s = map(acquisition.hardware.nearest, (tsat_s, schedule.trec_s))
            values = np.clip(schedule._replace(tsat_s=tsat_s, trec_s=trec_s), self._low, self._high)
            schedule = limits.written_above_tr_floor(Schedule(*self._outside_band(values)))
            if not required.breaches(schedule):
                return schedule
        # A budget with no room to spare leaves only the gentlest schedule.
        gentlest = limits.gentlest()
        learned = gentlest._replace(offset_ppm=schedule.offset_ppm, flip_deg=schedule.flip_deg)
        return gentlest if limits.breaches(learned) else learned

    @property
    def _is_train(self) -> Bool[np.ndarray, " image"]:
        return self._has_saturation(lambda saturation: saturation.pulse_s)

    def _has_saturation(self, is_wanted: Callable[[Saturation], object]) -> np.ndarray:
        def has_one(segment: Segment, _: slice) -> np.bool_:
            return np.bool_(bool(segment.saturation and is_wanted(segment.saturation)))

        return np.asarray(self.acquisition.per_image(self.limits.images, has_one))

    def _pooled(self, point: Values, reduce: Callable[[Values], Values]) -> Any:
        if not any(bound.shared for bound in self.limits.bounds):
            return point
        rows = [self.limits.pooled(x, row, reduce) for x, row in zip(Schedule._fields, point)]
        return namespace(point).stack(rows)

    def _outside_band(self, values: np.ndarray) -> np.ndarray:
        """Move each value in an excluded band to its nearer edge."""
        edge = np.where(2 * values < self._below + self._above, self._below, self._above)
        return np.where((self._below < values) & (values < self._above), edge, values)

    def _exact(self, point: Values, *margins: float) -> Schedule:
        return self.schedule(np.asarray(point, np.float64), *margins)

    def _with_whole_pulses(self, point: Values) -> Schedule:
        """Hold the nearest counts that the budgets allow. Recovery makes up the difference."""
        exact = self._exact(point, 0.0, 0.0)
        limits = self.limits
        is_train = self._is_train
        whole = self.acquisition.whole_tsat_s
        for counted_s in (whole(exact.tsat_s), whole(exact.tsat_s, -1), limits.gentlest().tsat_s):
            low, high = (np.where(is_train, counted_s, x[_TSAT]) for x in (self._low, self._high))
            groups = (limits.bound("tsat_s").groups(limits.images) * ~is_train).tolist()
            held = limits.with_bound("tsat_s", Bound.of(low, high, any(groups) and groups))
            if not held.breaches(held.gentlest()):
                break
        space = DesignSpace(held)
        takes_rest = is_train & (limits.bound("trec_s").groups(limits.images) == 0)
        trec_s = exact.trec_s + (exact.tsat_s - counted_s) * takes_rest
        return space.rounded(space.locate(exact._replace(trec_s=trec_s)))

    def _within_duty_cycle(self, schedule: Schedule, margin: float) -> Schedule:
        """Of one pulse for each image. A train's is fixed."""
        duty = self.acquisition.hardware.max_duty_cycle
        is_single = self._has_saturation(lambda saturation: not saturation.pulse_s)
        if duty == 1 or not is_single.any():
            return schedule
        xp = namespace(*schedule)
        longest_s = schedule.trec_s * duty / (1 - duty) * (1 - margin)
        longest_s = xp.maximum(self.limits.pooled("tsat_s", longest_s, xp.min), self._low[_TSAT])
        is_cut = is_single & (schedule.tsat_s > longest_s)
        return schedule._replace(tsat_s=xp.where(is_cut, longest_s, schedule.tsat_s))

    def _within_time(self, schedule: Schedule, margin: float) -> Schedule:
        limits = self.limits
        low = limits.low
        least_s, now_s = (limits.acquisition.time_s(s, smooth=True) for s in (low, schedule))
        spare_s = limits.max_time_s * (1 - margin) - least_s
        return _blend_times(low, schedule, _part(spare_s, now_s - least_s))

    def _within_power(self, schedule: Schedule, margin: float) -> Schedule:
        limits = self.limits
        lowest = np.asarray(limits.low.b1_ut)
        xp = namespace(*schedule)

        def slack(times: Schedule) -> Values:
            """The energy left over at the lowest B1. That of the scan is linear in the times."""
            return budgets(limits, times._replace(b1_ut=lowest), margin).slack(lowest).min()

        if lowest.any() or not self.acquisition.protocol.standard:
            gentlest = _blend_times(limits.gentlest(), schedule, xp.zeros(()))
            most = slack(gentlest)
            schedule = _blend_times(gentlest, schedule, _part(most, most - slack(schedule)))
        power = budgets(limits, schedule, margin)

        def parts(extra: Values) -> Values:
            """Energy is quadratic in the part of B1 above its lowest: a·x² + 2b·x ≤ left."""
            left = xp.maximum(power.slack(lowest), 0)
            a, b = ((power.seconds * extra * x).sum(axis=-1) for x in (extra, lowest))
            return _part(left, b + xp.sqrt(b**2 + a * left + 1e-12))

        extra = schedule.b1_ut - lowest
        if len(power.allowed) > 2:
            # A window that overspends first cuts only the images in it.
            blame = xp.minimum(power.shares / _FULL_SHARE, 1)
            cuts = (blame * (1 - parts(extra)[:, None])).max(axis=0)
            extra *= 1 - limits.pooled("b1_ut", cuts, xp.max)
        return schedule._replace(b1_ut=lowest + parts(extra).min() * extra)


def clip_to_box(point: Float[Array, "*batch field image"]) -> Float[Array, "*batch field image"]:
    """Project points onto the unit box."""
    return jnp.clip(point, 0, 1)


def _part(available: Values, wanted: Values) -> Values:
    """min(1, available / wanted), with finite derivatives when either is 0."""
    xp = namespace(available, wanted)
    available = xp.maximum(available, 0)
    short = wanted > available + 1e-9
    return xp.where(short, available / xp.where(short, wanted, 1), 1)


def _blend_times(start: Schedule, end: Schedule, part: Values) -> Schedule:
    return end._replace(
        tsat_s=start.tsat_s + part * (end.tsat_s - start.tsat_s),
        trec_s=start.trec_s + part * (end.trec_s - start.trec_s),
    )

"""A unit box whose every point is a schedule within the limits."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.design.budgets import budgets, limits_power
from autoprotocol.schedule.limits import Bound, Limits
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values, namespace

# Each axis is linear below its scale and logarithmic above, so that one step size suits both
# a 3 ppm peak and a 50 ppm wing.
_SCALE = np.array([[3.0], [0.3], [3.0], [1e3], [0.3]])
_DECIMALS = (3, 3, 3, 1, 3)
_MARGINS = (1e-6, *(1e-5 * 2.0**n for n in range(17)))
_FULL_SHARE = 0.25  # of an image in a window, from which it takes that window's whole cut in B1


class DesignSpace:
    """Points are (field, image) arrays in [0, 1]. Held values ignore their coordinates."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._low, self._high = np.array(limits.low), np.array(limits.high)
        self._origin = np.arcsinh(self._low / _SCALE)
        self._span = np.arcsinh(self._high / _SCALE) - self._origin
        self._shared = np.array([[bound.shared] for bound in limits.bounds])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._span.shape

    @property
    def segments(self) -> list[slice]:
        """The images of each segment that has a value to learn."""
        return [] if self.is_held else [slice(0, self.limits.images)]

    @property
    def is_held(self) -> bool:
        return not self._span.any()

    def locate(self, schedule: Schedule) -> np.ndarray:
        """The point of a schedule, or the nearest one if it is out of bounds."""
        along = np.arcsinh(np.array(schedule) / _SCALE) - self._origin
        point = np.clip(along / np.where(self._span > 0, self._span, 1), 0, 1)
        return np.where(self._shared, point[:, -1:], point)  # the first image may be a held M0

    def schedule(self, point: Values, margin: float = 0.0, time_margin: float = 0.0) -> Schedule:
        """Differentiable, in the array library of `point`.

        Times and then B1 shrink until the budgets, less their margins, hold. The TR floor is linear
        in the times, so it still holds after they are blended with others that keep it.
        """
        xp = namespace(point)
        point = xp.where(self._shared, point.mean(axis=-1, keepdims=True), point)
        values = _SCALE * xp.sinh(self._origin + point * self._span)
        schedule = Schedule(*xp.where(self._span > 0, values, self._low))
        schedule = self.limits.above_tr_floor(self._within_duty_cycle(schedule, margin))
        schedule = self._within_time(schedule, time_margin)
        return self._within_power(schedule, margin) if limits_power(self.limits) else schedule

    def rounded(self, point: Values) -> Schedule:
        """The schedule as it is written: in float64, in whole steps, and exactly within limits."""
        limits, acquisition = self.limits, self.limits.acquisition
        if acquisition.saturation.pulse_s and self._span[Schedule._fields.index("tsat_s")].any():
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
            tsat_s, trec_s = map(acquisition.hardware.nearest, (schedule.tsat_s, schedule.trec_s))
            schedule = schedule._replace(tsat_s=tsat_s, trec_s=trec_s)
            schedule = Schedule(*np.clip(schedule, self._low, self._high))
            schedule = limits.written_above_tr_floor(schedule)
            if not required.breaches(schedule):
                return schedule
        # A budget with no room to spare leaves only the gentlest schedule.
        gentlest = limits.gentlest()
        learned = gentlest._replace(offset_ppm=schedule.offset_ppm, flip_deg=schedule.flip_deg)
        return gentlest if limits.breaches(learned) else learned

    def _exact(self, point: Values, *margins: float) -> Schedule:
        return self.schedule(np.asarray(point, np.float64), *margins)

    def _with_whole_pulses(self, point: Values) -> Schedule:
        """Holds the nearest counts that the budgets allow. Recovery makes up the difference."""
        exact, limits = self._exact(point, 0.0, 0.0), self.limits
        whole = limits.acquisition.saturation.whole
        for tsat_s in (whole(exact.tsat_s), whole(exact.tsat_s, -1), limits.gentlest().tsat_s):
            held = limits.with_bound("tsat_s", Bound.of(tsat_s, tsat_s))
            if not held.breaches(held.gentlest()):
                break
        space = DesignSpace(held)
        trec_s = exact.trec_s + (exact.tsat_s - tsat_s) * (not limits.bound("trec_s").shared)
        return space.rounded(space.locate(exact._replace(trec_s=trec_s)))

    def _within_duty_cycle(self, schedule: Schedule, margin: float) -> Schedule:
        """Of one pulse for each image. A train's is fixed."""
        acquisition = self.limits.acquisition
        duty = acquisition.hardware.max_duty_cycle
        if acquisition.saturation.pulse_s or duty == 1:
            return schedule
        xp, longest_s = namespace(*schedule), schedule.trec_s * duty / (1 - duty) * (1 - margin)
        if self.limits.bound("tsat_s").shared:
            longest_s = longest_s.min()
        longest_s = xp.maximum(longest_s, self.limits.low.tsat_s)
        return schedule._replace(tsat_s=xp.minimum(schedule.tsat_s, longest_s))

    def _within_time(self, schedule: Schedule, margin: float) -> Schedule:
        limits, low = self.limits, self.limits.low
        least_s, now_s = (limits.acquisition.time_s(s, smooth=True) for s in (low, schedule))
        spare_s = limits.max_time_s * (1 - margin) - least_s
        return _blend_times(low, schedule, _part(spare_s, now_s - least_s))

    def _within_power(self, schedule: Schedule, margin: float) -> Schedule:
        limits, lowest, xp = self.limits, np.asarray(self.limits.low.b1_ut), namespace(*schedule)

        def slack(times: Schedule) -> Values:
            """The energy left over at the lowest B1. That of the scan is linear in the times."""
            return budgets(limits, times._replace(b1_ut=lowest), margin).slack(lowest).min()

        if lowest.any():
            gentlest = _blend_times(limits.gentlest(), schedule, xp.zeros(()))
            part = _part(slack(gentlest), slack(gentlest) - slack(schedule))
            schedule = _blend_times(gentlest, schedule, part)
        found = budgets(limits, schedule, margin)

        def parts(extra: Values) -> Values:
            """Energy is quadratic in the part of B1 above its lowest: a·x² + 2b·x ≤ left."""
            left = xp.maximum(found.slack(lowest), 0)
            a, b = ((found.seconds * extra * x).sum(axis=-1) for x in (extra, lowest))
            return _part(left, b + xp.sqrt(b**2 + a * left + 1e-12))

        extra = schedule.b1_ut - lowest
        if len(found.allowed) > 2 and not limits.bound("b1_ut").shared:
            # A window that overspends first cuts only the images in it.
            blame = xp.minimum(found.shares / _FULL_SHARE, 1)
            extra *= 1 - (blame * (1 - parts(extra)[:, None])).max(axis=0)
        return schedule._replace(b1_ut=lowest + parts(extra).min() * extra)


def clip_to_box(point: Array) -> Array:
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

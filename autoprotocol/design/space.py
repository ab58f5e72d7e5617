"""A unit box whose every point is a schedule within the limits."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import Values

# Each axis is linear below its scale and logarithmic above, so that one step size suits both
# a 3 ppm peak and a 50 ppm wing.
_SCALE = np.array([[3.0], [0.3], [3.0], [1e3], [0.3]])
_DECIMALS = (3, 3, 3, 1, 3)
_MARGINS = (1e-6, *(1e-5 * 2.0**n for n in range(15)))


class Space:
    """Points are (field, image) arrays in [0, 1]. Held values ignore their coordinates."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._low, self._high = np.array(limits.low), np.array(limits.high)
        self._origin = np.arcsinh(self._low / _SCALE)
        self._span = np.arcsinh(self._high / _SCALE) - self._origin
        self._shared = np.array([[bound.shared] for bound in limits.bounds])

    @property
    def is_held(self) -> bool:
        return not self._span.any()

    def locate(self, schedule: Schedule) -> np.ndarray:
        """The point of a schedule, or the nearest one if it is out of bounds."""
        along = np.arcsinh(np.array(schedule) / _SCALE) - self._origin
        return np.clip(along / np.where(self._span > 0, self._span, 1), 0, 1)

    def schedule(self, point: Values, margin: float = 0.0) -> Schedule:
        """Differentiable. Times and then B1 shrink until the budgets, less `margin`, hold."""
        point = jnp.where(self._shared, point.mean(axis=-1, keepdims=True), point)
        values = _SCALE * jnp.sinh(self._origin + point * self._span)
        schedule = Schedule(*jnp.where(self._span > 0, values, self._low))
        limits, low = self.limits, self.limits.low

        spare_s = limits.max_time_s * (1 - margin) - low.time_s
        schedule = _blend_times(low, schedule, _part(spare_s, schedule.time_s - low.time_s))
        if math.isinf(limits.max_b1_rms_ut):
            return schedule
        power = (limits.max_b1_rms_ut * (1 - margin)) ** 2

        def slack(times: Schedule) -> Values:
            """The energy left over at the lowest B1, which is linear in the times."""
            return power * times.time_s - (low.b1_ut**2 * times.tsat_s).sum()

        gentlest = limits.gentlest()
        part = _part(slack(gentlest), slack(gentlest) - slack(schedule))
        schedule = _blend_times(gentlest, schedule, part)

        # The energy is quadratic in the part of B1 above its lowest: a·x² + 2b·x ≤ left.
        extra, left = schedule.b1_ut - low.b1_ut, jnp.maximum(slack(schedule), 0)
        a, b = (extra**2 * schedule.tsat_s).sum(), (extra * low.b1_ut * schedule.tsat_s).sum()
        part = _part(left, b + jnp.sqrt(b**2 + a * left + 1e-12))
        return schedule._replace(b1_ut=low.b1_ut + part * extra)

    def rounded(self, point: Values) -> Schedule:
        """The schedule as it is written: in float64, in whole steps, and exactly within limits."""
        limits = self.limits
        # Strictly inside where that is possible, so that no order of summing can exceed a budget.
        inside = limits._replace(
            max_time_s=limits.max_time_s * (1 - 1e-9),
            max_b1_rms_ut=limits.max_b1_rms_ut * (1 - 1e-9),
        )
        for required, margin in itertools.product((inside, limits), _MARGINS):
            with jax.enable_x64(True):
                exact = self.schedule(np.asarray(point, np.float64), margin)
                values = [np.round(np.asarray(x), n) + 0.0 for x, n in zip(exact, _DECIMALS)]
            schedule = Schedule(*np.clip(values, self._low, self._high))
            if not required.breaches(schedule):
                return schedule
        # A budget with no room to spare leaves only the gentlest B1 and times.
        gentlest = limits.gentlest()
        return gentlest._replace(offset_ppm=schedule.offset_ppm, flip_deg=schedule.flip_deg)


def clip_to_box(point: Array) -> Array:
    return jnp.clip(point, 0, 1)


def _part(available: Values | float, wanted: Values) -> Array:
    """min(1, available / wanted), with finite derivatives when either is 0."""
    available = jnp.maximum(available, 0)
    short = wanted > available + 1e-9
    return jnp.where(short, available / jnp.where(short, wanted, 1), 1)


def _blend_times(start: Schedule, end: Schedule, part: Array) -> Schedule:
    return end._replace(
        tsat_s=start.tsat_s + part * (end.tsat_s - start.tsat_s),
        trec_s=start.trec_s + part * (end.trec_s - start.trec_s),
    )

"""The Bloch-McConnell equations under constant RF, reduced to their two slow modes.

Water lies along the effective field n = (sin θ, 0, cos θ), with amplitude a. Each solute couples
only to water, so it follows as a·w + p, where w and p solve the solute's own 3×3 system. Projecting
the equations on that shape leaves

    mass · da/dt = source - rate · a + (exchange with the semisolid pool),

a 2×2 system with the semisolid pool. The cost is linear in the number of pools. This needs dilute
solutes, an effective field well above water's R2 and a pulse much longer than the exchange time.
It stays finite where it does not hold, the water line included.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.pools import Tissue
from autoprotocol.runtime.compiler import materialize

_GAP_FLOOR_HZ = 3e-3  # keeps two equal decay rates apart, for an error below 1e-5

type _Decay = Callable[..., tuple[Array, ...]]


class Follower(NamedTuple):
    """A solute that follows water's slow mode a: its magnetization (x, y, z) is a·w + p."""

    fraction: Array
    w: tuple[Array, Array, Array]
    p: tuple[Array, Array, Array]

    def share(self, x: Array | float, y: Array | float, z: Array) -> Array:
        """The contribution of this magnetization of the solute to the slow mode."""
        # The equations are symmetric under the metric x² - y² + z², hence the sign.
        return self.fraction * (self.w[0] * x - self.w[1] * y + self.w[2] * z)


class Modes(NamedTuple):
    """The slow modes under constant RF. Each array is a scalar or of shape (voxel,).

    The amplitude of water's mode is

        a = (water along the field + the solutes' shares - head_start) · per_mass.

    Attributes:
        sin: sin θ, where θ is the effective field's angle from z.
        cos: cos θ.
        followers: One for each solute.
        head_start: The shares of the solutes' constant parts p.
        per_mass: 1 / mass.
        rest: The steady state of a, and of the semisolid pool's z if there is one.
        decay: For a duration in s, the map from deviations from `rest` to those after it.
    """

    sin: Array
    cos: Array
    followers: list[Follower]
    head_start: Array
    per_mass: Array
    rest: tuple[Array, ...]
    decay: Callable[[Array], _Decay]

    def advance(self, a: Array, semisolid: Array, duration_s: Array) -> list[Array]:
        """The amplitude a after this time, followed by the semisolid pool's z if there is one."""
        deviations = (value - steady for value, steady in zip((a, semisolid), self.rest))
        return [
            materialize(x + steady)
            for x, steady in zip(self.decay(duration_s)(*deviations), self.rest)
        ]


def direction(tissue: Tissue, w1: Array, offset_rad_s: Array) -> tuple[Array, Array]:
    """sin θ and cos θ of water's effective field, for the amplitude `w1` in rad/s."""
    detuning = tissue.water.shift_rad_s - offset_rad_s
    # Below 1 rad/s of RF, n is tilted towards z, so that it exists with no field at all.
    tilt = jnp.maximum(1 - w1**2, 0)
    along_z = detuning + jnp.where(detuning < 0, -tilt, tilt)
    field_squared = along_z**2 + w1**2
    inverse_field = jnp.sqrt(field_squared) / field_squared  # XLA's reciprocal root is slower
    return w1 * inverse_field, along_z * inverse_field


def lifetimes_s(tissue: Tissue) -> list[tuple[Array, Array]]:
    """Each solute's longitudinal and transverse lifetimes, 1 / (R1 + k) and 1 / (R2 + k)."""
    return [(1 / (p.r1_hz + p.k_hz), 1 / (p.r2_hz + p.k_hz)) for p in tissue.solutes]


def slow_modes(
    tissue: Tissue,
    lifetimes: list[tuple[Array, Array]],
    w1: Array,
    offset_rad_s: Array,
    absorbs: Array,
) -> Modes:
    """Reduce the equations under constant RF to their slow modes.

    Args:
        tissue: The voxels.
        lifetimes: `lifetimes_s(tissue)`.
        w1: ω1 as the voxel sees it, along x, in rad/s.
        offset_rad_s: The RF's frequency offset.
        absorbs: `absorption(tissue, offset_rad_s)`, in s.
    """
    water = tissue.water
    sin, cos = direction(tissue, w1, offset_rad_s)
    rate = water.r1_hz + (water.r2_hz - water.r1_hz) * sin**2
    source = water.r1_hz * cos
    mass = jnp.ones(())
    head_start = jnp.zeros(())
    followers = []
    for pool, (t1, t2) in zip(tissue.solutes, lifetimes):
        f = pool.fraction
        k = pool.k_hz
        u = (pool.shift_rad_s - offset_rad_s) * t2
        v = w1 * t1
        response = t2 / (1 + u**2 + v * w1 * t2)
        torque = v * cos - u * sin
        wy = materialize(k * torque * response)
        py = pool.r1_hz * v * response
        w = (k * t2 * sin + u * wy, wy, k * t1 * cos - v * wy)
        follower = Follower(f, w, (u * py, py, pool.r1_hz * t1 - v * py))
        rate += f * k * (pool.r2_hz * t2 * sin**2 + pool.r1_hz * t1 * cos**2 + wy * torque)
        source += f * pool.r1_hz * w[2]
        mass += follower.share(*w)
        head_start += follower.share(*follower.p)
        followers.append(follower)
    rate = materialize(rate)
    per_mass = 1 / mass

    rest: tuple[Array, ...]
    if tissue.semisolid is None:
        rest = (source / rate,)
        decay = one_mode(rate * per_mass)
    else:
        pool = tissue.semisolid
        outflow = pool.k_hz * cos
        inflow = outflow * pool.fraction
        water_hz = materialize(rate + inflow * cos)
        pool_hz = pool.k_hz + pool.r1_hz + w1**2 * absorbs
        steady_a = (source * pool_hz + inflow * pool.r1_hz) / (
            water_hz * pool_hz - inflow * outflow
        )
        rest = (steady_a, (pool.r1_hz + outflow * steady_a) / pool_hz)
        decay = two_modes(water_hz * per_mass, inflow * per_mass, outflow, pool_hz)
    return Modes(sin, cos, followers, head_start, per_mass, rest, decay)


def one_mode(rate_hz: Array) -> Callable[[Array], _Decay]:
    """Solve da/dt = -rate_hz · a. Returns, for a duration in s, the map from a(0) to (a(t),)."""

    def propagator(duration_s: Array) -> _Decay:
        decay = jnp.exp(-rate_hz * duration_s)
        return lambda a: (a * decay,)

    return propagator


def two_modes(
    water_hz: Array, to_water_hz: Array, to_pool_hz: Array, pool_hz: Array
) -> Callable[[Array], _Decay]:
    """Solve d/dt (a, m) = [[-water_hz, to_water_hz], [to_pool_hz, -pool_hz]] (a, m).

    Returns:
        For a duration in s, the map from (a, m) at its start to (a, m) at its end.
    """
    half_difference = materialize((pool_hz - water_hz) / 2)
    half_gap = jnp.sqrt(half_difference**2 + to_water_hz * to_pool_hz + _GAP_FLOOR_HZ**2)
    inverse_gap = 0.5 / half_gap
    slow_hz = pool_hz - half_difference - half_gap
    fast_hz = pool_hz - half_difference + half_gap

    def propagator(duration_s: Array) -> _Decay:
        slow = jnp.exp(-slow_hz * duration_s)
        fast = jnp.exp(-fast_hz * duration_s)
        even = (slow + fast) / 2
        odd = (slow - fast) * inverse_gap
        rows = (
            (even + odd * half_difference, odd * to_water_hz),
            (odd * to_pool_hz, even - odd * half_difference),
        )
        return lambda a, m: tuple(left * a + right * m for left, right in rows)

    return propagator

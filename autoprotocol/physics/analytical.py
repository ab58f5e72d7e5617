"""The Bloch-McConnell equations, reduced to their two slow modes and solved in closed form.

Water lies along the effective field n = (sin θ, 0, cos θ), with amplitude a. Each solute couples
only to water, so it follows as a·w + p, where w and p solve the solute's own 3×3 system. Projecting
the equations on that shape leaves

    mass · da/dt = source - rate · a + (exchange with the semisolid pool),

a 2×2 system with the semisolid pool. The cost is linear in the number of pools. This needs dilute
solutes, an effective field well above water's R2 and a pulse much longer than the exchange time.
It stays finite where it does not hold, the water line included.
"""

from collections.abc import Callable
from typing import ClassVar, TypeAlias

import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.kernels import once
from autoprotocol.physics.lineshapes import saturation_rate
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.solver import Step

_GAP_FLOOR_HZ = 3e-3  # keeps two equal decay rates apart, for an error below 1e-5

_Decay: TypeAlias = Callable[..., tuple[Array, ...]]


class Analytical:
    elementwise: ClassVar[bool] = True

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        solutes = tissue.solutes
        # How long a solute's magnetization lives, against relaxation and exchange together.
        self.t1_s = [1 / (pool.r1_hz + pool.k_hz) for pool in solutes]
        self.t2_s = [1 / (pool.r2_hz + pool.k_hz) for pool in solutes]
        # Without RF the modes are the same for every image.
        self.follows = [pool.k_hz * t1 for pool, t1 in zip(solutes, self.t1_s)]
        self.weights = [pool.fraction * w for pool, w in zip(solutes, self.follows)]
        self.per_mass = 1 / (1 + sum(x * w for x, w in zip(self.weights, self.follows)))
        rate = tissue.water.r1_hz + sum(x * pool.r1_hz for x, pool in zip(self.weights, solutes))
        if (pool := tissue.semisolid) is None:
            self.free_decay = _one_mode(rate * self.per_mass)
        else:
            inflow = pool.k_hz * pool.fraction * self.per_mass
            water_hz, pool_hz = rate * self.per_mass + inflow, pool.k_hz + pool.r1_hz
            self.free_decay = _two_modes(water_hz, inflow, pool.k_hz, pool_hz)

    def saturate(self, amplitude_rad_s: Array, offset_rad_s: Array, duration_s: Array) -> Step:
        tissue, water, w1 = self.tissue, self.tissue.water, amplitude_rad_s
        detuning = water.shift_rad_s - offset_rad_s
        # Below 1 rad/s of RF, n is tilted towards z, so that it exists with no field at all.
        tilt = jnp.maximum(1 - w1**2, 0)
        along_z = detuning + jnp.where(detuning < 0, -tilt, tilt)
        field2 = along_z**2 + w1**2
        per_field = jnp.sqrt(field2) / field2  # XLA's reciprocal root is slower
        sin, cos = w1 * per_field, along_z * per_field

        rate = water.r1_hz + (water.r2_hz - water.r1_hz) * sin**2
        source = water.r1_hz * cos
        mass, head_start, followers = jnp.ones(()), jnp.zeros(()), []
        for pool, t1, t2 in zip(tissue.solutes, self.t1_s, self.t2_s):
            f, k = pool.fraction, pool.k_hz
            u = (pool.shift_rad_s - offset_rad_s) * t2
            v = w1 * t1
            response = t2 / (1 + u**2 + v * w1 * t2)
            torque = v * cos - u * sin
            wy = once(k * torque * response)
            wx = k * t2 * sin + u * wy
            wz = k * t1 * cos - v * wy
            py = pool.r1_hz * v * response
            pz = pool.r1_hz * t1 - v * py
            rate += f * k * (pool.r2_hz * t2 * sin**2 + pool.r1_hz * t1 * cos**2 + wy * torque)
            source += f * pool.r1_hz * wz
            # The equations are symmetric under the metric x² - y² + z², hence the signs.
            mass += f * (wx**2 - wy**2 + wz**2)
            head_start += f * ((wx * u - wy) * py + wz * pz)
            followers.append((f, wz, pz))
        rate = once(rate)
        per_mass = 1 / mass

        rest: tuple[Array, ...]
        if tissue.semisolid is None:
            rest, decay = (source / rate,), _one_mode(rate * per_mass)
        else:
            pool = tissue.semisolid
            outflow = pool.k_hz * cos
            inflow = outflow * pool.fraction
            water_hz = once(rate + inflow * cos)
            pool_hz = pool.k_hz + pool.r1_hz + saturation_rate(tissue, pool, w1, offset_rad_s)
            rest_a = (source * pool_hz + inflow * pool.r1_hz) / (
                water_hz * pool_hz - inflow * outflow
            )
            rest_m = (pool.r1_hz + outflow * rest_a) / pool_hz
            rest = (rest_a, rest_m)
            decay = _two_modes(water_hz * per_mass, inflow * per_mass, outflow, pool_hz)

        def step(state: Magnetization) -> Magnetization:
            carried = sum(f * wz * z for (f, wz, _), z in zip(followers, state.z[1:]))
            a = once((cos * state.z[0] + carried - head_start) * per_mass)
            away = (now - then for now, then in zip((a, state.z[-1]), rest))
            a, *semisolid = (once(x + then) for x, then in zip(decay(duration_s)(*away), rest))
            solutes = (once(wz * a + pz) for _, wz, pz in followers)
            return Magnetization(z=(cos * a, *solutes, *semisolid))

        return step

    def relax(self, duration_s: Array) -> Step:
        """The same modes without RF, plus each solute's own approach to water.

        That last term matters here because the delay before a readout is short.
        """
        decay = self.free_decay(duration_s)
        left = [jnp.exp(-(pool.k_hz + pool.r1_hz) * duration_s) for pool in self.tissue.solutes]

        def step(state: Magnetization) -> Magnetization:
            water, *others = (z - 1 for z in state.z)
            a = once((water + sum(x * z for x, z in zip(self.weights, others))) * self.per_mass)
            lags = [once((z - w * a) * part) for z, w, part in zip(others, self.follows, left)]
            a, *semisolid = map(once, decay(a, *others[len(left) :]))
            water = a - sum(x * lag for x, lag in zip(self.weights, lags))
            solutes = (w * a + lag for w, lag in zip(self.follows, lags))
            return Magnetization(z=tuple(1 + z for z in (water, *solutes, *semisolid)))

        return step


def _one_mode(rate_hz: Array) -> Callable[[Array], _Decay]:
    def over(duration_s: Array) -> _Decay:
        left = jnp.exp(-rate_hz * duration_s)
        return lambda a: (a * left,)

    return over


def _two_modes(
    water_hz: Array, to_water_hz: Array, to_pool_hz: Array, pool_hz: Array
) -> Callable[[Array], _Decay]:
    """Solves d/dt (a, m) = [[-water_hz, to_water_hz], [to_pool_hz, -pool_hz]] (a, m)."""
    half = once((pool_hz - water_hz) / 2)
    gap = jnp.sqrt(half**2 + to_water_hz * to_pool_hz + _GAP_FLOOR_HZ**2)
    per_gap = 0.5 / gap
    slow_hz, fast_hz = pool_hz - half - gap, pool_hz - half + gap

    def over(duration_s: Array) -> _Decay:
        slow, fast = jnp.exp(-slow_hz * duration_s), jnp.exp(-fast_hz * duration_s)
        even, odd = (slow + fast) / 2, (slow - fast) * per_gap
        rows = ((even + odd * half, odd * to_water_hz), (odd * to_pool_hz, even - odd * half))
        return lambda a, m: tuple(left * a + right * m for left, right in rows)

    return over

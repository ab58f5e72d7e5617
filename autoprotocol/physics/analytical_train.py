"""A pulse train in closed form, as interleaved saturation and relaxation.

A pulse is approximated by a few stretches of constant RF. In each, water and the semisolid pool
evolve in their slow modes (see `modes`). A solute's lag, its deviation from those modes, precesses
and decays independently. Water follows the effective field from one stretch to the next, and loses
its perpendicular component at the pulse's ends. Only the solutes' transverse magnetization survives
a gap, and only a short gap. So a period is a small matrix, which is raised to a power.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, PyTree

from autoprotocol.physics.affine import after_pulses, change_of, compose, identity
from autoprotocol.physics.kernels import PerVoxel, sin_cos
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.modes import direction, lifetimes_s, slow_modes
from autoprotocol.physics.pools import Magnetization, Pool, Tissue, equilibrium
from autoprotocol.physics.solver import Step
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Delay, Rf, Train

_LONG_GAP_S = 0.05

type _Vector = tuple[Any, Any, Any]


def train_matrix(
    tissue: Tissue, relax: Callable[[Array], Step], train: Train
) -> Float[Array, "row row voxel"]:
    """The propagator of a train, from the spoiled state before it to that after it.

    Args:
        tissue: The voxels.
        relax: Makes the step of relaxation and exchange for a duration in s.
        train: One image's train, with the amplitudes that the scanner sends.

    Returns:
        A matrix whose rows and columns are each pool's z, and last the constant 1.
    """
    lead, tail = (
        [_tip_or_delay(tissue, relax, x) for x in part] for part in (train.lead, train.tail)
    )
    # Rows: every pool's z, then the x and the y of the solutes if they survive a gap.
    pools = len(tissue.pools)
    solutes = len(tissue.solutes)
    coherent_solutes = solutes * (not train.spoiled and train.gap_s < _LONG_GAP_S)

    def as_matrix(steps: list[Step]) -> Array:
        def play(rows: Magnetization) -> Magnetization:
            transverse = rows.z[pools:] or (0 * rows.z[0],) * 2 * solutes
            x, y = ((0.0, *part) for part in (transverse[:solutes], transverse[solutes:]))
            state = Magnetization(rows.z[:pools], x, y)  # type: ignore[arg-type]
            for step in steps:
                state = step(state)
            return Magnetization(
                (*state.z, *state.x[1:][:coherent_solutes], *state.y[1:][:coherent_solutes])
            )

        return change_of(
            play, Magnetization(equilibrium(tissue).z[:1] * (pools + 2 * coherent_solutes))
        )

    first = as_matrix([*lead, _saturation(tissue, train.pulse), *tail])
    period = compose(first, as_matrix([_tip_or_delay(tissue, relax, Delay(train.gap_s))]))
    kept = np.r_[:pools, -1]
    return after_pulses(train, first[:, kept], period, identity(first)[:, kept])[kept]


def _saturation(tissue: Tissue, pulse: Rf) -> Step:
    """The step of one saturation pulse."""
    amplitude = tissue.b1_scale * pulse.amplitude_rad_s
    offset = jnp.asarray(pulse.offset_rad_s)
    envelope = pulse.shape.stretches(pulse.shape.detail)
    duration_s = jnp.asarray(pulse.duration_s / len(envelope))
    lifetimes = lifetimes_s(tissue)
    absorbs = absorption(tissue, offset)

    def stretch(
        carry: PyTree, relative_amplitude: Float[Array | np.ndarray, ""]
    ) -> tuple[Any, None]:
        water, solutes, semisolid = carry
        w1 = relative_amplitude * amplitude
        modes = slow_modes(tissue, lifetimes, w1, offset, absorbs)
        modes = modes._replace(
            followers=jax.tree.map(materialize, modes.followers),
            rest=jax.tree.map(materialize, modes.rest),
            head_start=materialize(modes.head_start),
        )
        projection = sum(f.share(*solute) for f, solute in zip(modes.followers, solutes))
        start = materialize((water + projection - modes.head_start) * modes.per_mass)
        end, *semisolid = modes.advance(start, semisolid[-1] if semisolid else start, duration_s)
        water = end
        solutes_after = []
        for pool, follower, solute in zip(tissue.solutes, modes.followers, solutes):
            lag = tuple(materialize(s - start * w - p) for s, w, p in zip(solute, *follower[1:]))
            lag = _free_precession(pool, w1, offset, duration_s)(lag)
            water -= follower.share(*lag)
            solutes_after.append(tuple(s + end * w + p for s, w, p in zip(lag, *follower[1:])))
        return (water, solutes_after, semisolid), None

    def edge_direction(values: np.ndarray) -> tuple[Array, Array]:
        """sin θ and cos θ of the field once water has precessed a radian, and can follow it."""
        first = np.abs(values[0])
        early = np.abs(values[len(values) // 8])
        phase_rad = (tissue.water.shift_rad_s - offset) * pulse.duration_s / 8
        first *= len(values) == 1 or first > early / 10  # the step into a smooth pulse is no edge
        return direction(
            tissue, amplitude * (first + (early - first) * 2 / (2 + phase_rad**2)), offset
        )

    (sin_in, cos_in), (sin_out, cos_out) = (
        edge_direction(pulse.shape.values[::order]) for order in (1, -1)
    )

    def step(state: Magnetization) -> Magnetization:
        liquids = len(tissue.liquids)
        solutes = list(zip(state.x[1:], state.y[1:], state.z[1:]))
        carry = (cos_in * state.z[0] + sin_in * state.x[0], solutes, list(state.z[liquids:]))
        if len(envelope) == 1:
            water, solutes, semisolid = stretch(carry, envelope[0])[0]
        else:
            water, solutes, semisolid = jax.lax.scan(stretch, carry, envelope)[0]
        x, y, z = zip((sin_out * water, 0.0, cos_out * water), *solutes)
        return Magnetization((*z, *semisolid), x, y)

    return step


def _free_precession(
    pool: Pool, w1: PerVoxel, offset: PerVoxel, duration_s: Array
) -> Callable[[Any], _Vector]:
    """How a solute's lag precesses and decays."""
    rotate = _rotation((w1, 0.0, pool.shift_rad_s - offset), duration_s)
    decay = jnp.exp(-(pool.k_hz + pool.r1_hz) * duration_s)
    transverse_decay = jnp.exp(-(pool.r2_hz - pool.r1_hz) * duration_s / 2)

    def evolve(lag: _Vector) -> _Vector:
        x, y, z = rotate((transverse_decay * lag[0], transverse_decay * lag[1], lag[2]))
        return (
            materialize(decay * transverse_decay * x),
            materialize(decay * transverse_decay * y),
            materialize(decay * z),
        )

    return evolve


def _tip_or_delay(tissue: Tissue, relax: Callable[[Array], Step], event: Rf | Delay) -> Step:
    """The step of a tip pulse or a delay. Solutes precess, and their exchange broadens water."""
    duration_s = jnp.asarray(event.duration_s)
    shift = tissue.water.shift_rad_s
    r2_hz = tissue.water.r2_hz
    for pool in tissue.solutes:
        rate = (pool.k_hz + pool.r2_hz) + 1j * (pool.shift_rad_s - shift)
        r2_hz += (
            pool.fraction * pool.k_hz * (1 - pool.k_hz * rate.real / (rate.real**2 + rate.imag**2))
        )
    field: _Vector = (0.0, 0.0, shift)
    absorbed = jnp.zeros(())
    transverse_fraction = 1 / 2
    if isinstance(event, Rf):
        amplitude = tissue.b1_scale * event.amplitude_rad_s
        (value,) = event.shape.values
        field = (amplitude * value.real, -amplitude * value.imag, shift)
        absorbed = amplitude**2 * absorption(tissue, 0.0) * duration_s
        transverse_fraction = 1 / 3  # the loss goes with the square of the angle, which is a ramp
    rotate = _rotation(field, duration_s)
    recover = relax(duration_s)
    decay = jnp.exp(-r2_hz * duration_s * transverse_fraction)

    solute_steps = [_free_precession(pool, 0.0, 0.0, duration_s) for pool in tissue.solutes]

    def step(state: Magnetization) -> Magnetization:
        x, y, z = rotate((decay * state.x[0], decay * state.y[0], state.z[0]))
        longitudinal = (z, *state.z[1:])
        *liquids, last = longitudinal
        solutes = (
            evolve((*transverse, 0.0))
            for evolve, *transverse in zip(solute_steps, state.x[1:], state.y[1:])
        )
        xs, ys, _ = zip((decay * x, decay * y, z), *solutes)
        return Magnetization(
            recover(Magnetization((*liquids, last * jnp.exp(-absorbed)))).z, xs, ys
        )

    return step


def _rotation(field: _Vector, duration_s: Array) -> Callable[[_Vector], _Vector]:
    """Precession about a field in rad/s, by Rodrigues' formula."""
    magnitude = jnp.sqrt(sum(b**2 for b in field) + 1e-6)
    sin, cos = map(materialize, sin_cos(magnitude * duration_s))
    axis = [b / magnitude for b in field]

    def rotate(m: _Vector) -> _Vector:
        parallel = (1 - cos) * sum(a * b for a, b in zip(axis, m))
        x, y, z = (
            cos * m[i]
            + sin * (m[i - 2] * axis[i - 1] - m[i - 1] * axis[i - 2])
            + parallel * axis[i]
            for i in range(3)
        )
        return x, y, z

    return rotate

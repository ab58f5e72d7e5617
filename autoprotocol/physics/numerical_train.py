"""A pulse train by the numerical solver: a period's matrix to a power, for each isochromat.

A pulse is solved once, for the voxel's central isochromat, in two halves. Every other isochromat
differs from the central one by a rotation of water between the halves, and by its precession in the
gap. If there are more than `MOST_BY_ROTATION` isochromats, each is solved in full, so the average
converges with their count.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.affine import after_pulses, compose, identity
from autoprotocol.physics.equations import Equations
from autoprotocol.physics.isochromats import (
    Isochromats,
    Rotation,
    extra_rotations,
    half_steps,
    isochromats,
)
from autoprotocol.physics.kernels import product, sin_cos
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.pools import Pool, Tissue, Water
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Rf, Train

MOST_BY_ROTATION = 128


def train_matrix(
    tissue: Tissue,
    train: Train,
    gap: Float[Array, "row row voxel"],
    pause: Float[Array, "row row voxel"] | None = None,
) -> Float[Array, "z_row z_row voxel"]:
    """The propagator of a train, from the spoiled state before it to the voxel's mean after it.

    Args:
        tissue: The voxels.
        train: One image's train, with the amplitudes that the scanner sends.
        gap: exp(At) - I of the gap between pulses, which all images share.
        pause: The same for the delay between a tip and its pulse, if there are tips.

    Returns:
        A matrix whose rows and columns are each pool's z, and last the constant 1.
    """
    equations = Equations(tissue)
    z_rows = equations.x
    rows = z_rows if train.spoiled else equations.size
    gap = gap[:rows, :rows]

    def with_period(pulse: Array) -> tuple[Array, Array]:
        pulse = materialize(pulse[:rows, :rows])
        return pulse[:, :z_rows], compose(pulse, gap)

    def propagate(first: Array, period: Array) -> Array:
        return after_pulses(train, first, period, jnp.eye(rows, z_rows)[..., None])[:z_rows]

    if train.isochromats == 1:
        return propagate(*with_period(_chain(_pulse(equations, train, pause))))

    def solve_in_full(isochromat: Isochromats, _: None) -> tuple[Array, Array]:
        return with_period(
            _chain(_pulse(Equations(_isochromat_tissue(tissue, isochromat)), train, pause))
        )

    spread = isochromats(tissue, train)
    pulse_and_period: Callable[[Isochromats, Any], tuple[Array, Array]] = solve_in_full
    rotations = None
    if train.isochromats <= MOST_BY_ROTATION:
        before, after = _pulse(equations, train, pause, is_halved=True)
        centre = with_period(compose(after, before))
        water = (equations.x, equations.y, 0)
        entering = [(before + identity(before))[i, :rows] for i in water]
        after_gap = [materialize(row + product(row[None], gap)[0]) for row in entering]
        leaving = [(after + identity(after))[:rows, i, None] for i in water]

        def rotate_centre(_: Isochromats, rotation: Rotation) -> tuple[Array, Array]:
            first, period = (
                materialize(sum(map(operator.mul, leaving, rotation.change_of(middle)), whole))
                for whole, middle in zip(centre, ([row[:z_rows] for row in entering], after_gap))
            )
            return first, period

        pulse_and_period = rotate_centre
        rotations = extra_rotations(tissue, train, spread)

    def accumulate(total: Array, item: tuple[Isochromats, Rotation | None]) -> tuple[Array, None]:
        isochromat, rotation = item
        first, period = pulse_and_period(isochromat, rotation)
        if not train.spoiled:
            precession = equations.precession(*sin_cos(isochromat.shift_rad_s * train.gap_s))
            period = compose(period, precession)
        return total + isochromat.weights * propagate(first, period), None

    zero = jnp.zeros((z_rows, z_rows, *tissue.shape))
    return jax.lax.scan(jax.checkpoint(accumulate), zero, (spread, rotations))[0]


def _pulse(
    equations: Equations, train: Train, pause: Array | None, is_halved: bool = False
) -> list[Array]:
    """The changes that make up one pulse with its tips: its two halves if `is_halved`."""
    pulse = train.pulse
    if len(pulse.shape.values) > 1:
        parts = list(_halves(equations, pulse))
    elif is_halved:
        parts = [block_change(equations, pulse._replace(duration_s=pulse.duration_s / 2))] * 2
    else:
        parts = [block_change(equations, pulse)]
    if train.lead and pause is not None:
        tip = _tip(equations, train.lead[0])
        # Turning every pool by 180° about z reverses a tip.
        signs = np.where(np.arange(equations.size) < equations.x, 1, -1)
        parts[0] = _chain([tip, pause, parts[0]])
        parts[-1] = _chain([parts[-1], pause, materialize(tip * np.outer(signs, signs)[..., None])])
    return parts


def _isochromat_tissue(tissue: Tissue, isochromat: Isochromats) -> Tissue:
    def shifted(pool: Water | Pool | None) -> Any:
        return pool and pool._replace(shift_rad_s=pool.shift_rad_s + isochromat.shift_rad_s)

    return dataclasses.replace(
        tissue,
        water=shifted(tissue.water),
        solutes=tuple(map(shifted, tissue.solutes)),
        semisolid=shifted(tissue.semisolid),
        b1_scale=tissue.b1_scale * isochromat.b1_factor,
    )


def _chain(changes: list[Array]) -> Array:
    """Compose changes that are listed in the order in which they are played."""
    return functools.reduce(compose, reversed(changes))


def _tip(equations: Equations, event: Rf) -> Array:
    amplitude = equations.tissue.b1_scale * event.amplitude_rad_s
    (value,) = event.shape.values
    return equations.change(
        amplitude * value.real, event.offset_rad_s, event.duration_s, amplitude * value.imag
    )


def block_change(equations: Equations, pulse: Rf) -> Float[Array, "row row voxel"]:
    """exp(At) - I of a block pulse at a phase of 0, with the amplitude that the scanner sends."""
    amplitude = equations.tissue.b1_scale * pulse.amplitude_rad_s
    change, sin, cos = equations.along_field(amplitude, pulse.offset_rad_s, pulse.duration_s)
    tilt, untilt = (equations.turn([(0, equations.x)], sign * sin, cos) for sign in (1, -1))
    change = materialize(change + product(change, tilt))
    return materialize(change + product(untilt, change))


def _halves(equations: Equations, pulse: Rf) -> tuple[Array, Array]:
    """The changes of a shaped pulse's first and second halves."""
    amplitude = equations.tissue.b1_scale * pulse.amplitude_rad_s
    offset = pulse.offset_rad_s
    values = pulse.shape.values
    absorbs = absorption(equations.tissue, offset)
    durations_s = half_steps(len(values)) * pulse.duration_s
    half = len(durations_s)
    # Both halves are built from the ends inwards, so a symmetric pulse solves each step once.
    ends = [values[:half]] + [values[::-1][:half]] * (not np.array_equal(values, values[::-1]))
    steps = [(end.real, end.imag if values.imag.any() else None) for end in ends]

    def extend(halves: tuple[Array, Array], step: tuple) -> tuple[tuple[Array, Array], None]:
        changes = [
            equations.change(
                x * amplitude, offset, step[0], y if y is None else y * amplitude, absorbs
            )
            for x, y in step[1]
        ]
        return (compose(changes[0], halves[0]), compose(halves[1], changes[-1])), None

    zero = jnp.zeros((equations.size, equations.size, *equations.tissue.shape))
    return jax.lax.scan(extend, (zero, zero), (durations_s, steps))[0]

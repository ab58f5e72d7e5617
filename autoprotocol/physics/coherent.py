"""Plays a table of pulses on the full magnetization, with the numerical solver.

Each distinct pulse is solved for the voxel's central isochromat, in two halves. Every other
isochromat differs from it by a rotation of water between the halves, as in a train.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.affine import compose
from autoprotocol.physics.dephasing import B0_SPREAD_PPM, B1_SPREAD
from autoprotocol.physics.equations import Equations
from autoprotocol.physics.isochromats import (
    Isochromats,
    Rotation,
    isochromats,
    relative_to_centre,
    step_rotation,
    with_centre,
)
from autoprotocol.physics.kernels import product
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.numerical_train import block_change
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.pulse_table import Group, PulseTable
from autoprotocol.runtime.compiler import as_one_kernel, materialize
from autoprotocol.schedule.events import Rf, Train

_FAR_RAD_S = 1e6
_SMALL_SPREAD_RAD = 0.3  # four isochromats have the right variance, and that is then enough


class Record(NamedTuple):
    """Water at an image's ADC."""

    signal: Array
    mz: Array


type Played = Callable[[Magnetization], tuple[Magnetization, Record]]


def table_player(tissue: Tissue, table: PulseTable, count: int) -> Callable[[Array | int], Played]:
    """From an image's index to what plays its events. Pulses that all share are solved here.

    Args:
        tissue: The voxels.
        table: The events.
        count: The most isochromats that stand for a voxel.
    """
    equations = Equations(tissue)
    count = _isochromats_needed(table, count, tissue.ppm_rad_s)
    shared = {
        index: _solve(equations, group, 0)
        for index, group in enumerate(table.groups)
        if len(group.numbers) == 1
    }

    def of_image(image: Array | int) -> Played:
        nothing = jnp.zeros((1, 2, equations.size, equations.size, *tissue.shape))
        solved = [
            shared[index] if index in shared else _solve(equations, group, image)
            for index, group in enumerate(table.groups)
        ]
        halves = jnp.concatenate([nothing, *solved])
        weights = jnp.ones(1)
        rotations = None
        if count > 1:
            spread = isochromats(tissue, _as_train(table, image, count))
            weights = spread.weights
            turned = [_rotations(tissue, spread, group, image) for group in table.groups]
            rotations = jnp.concatenate([_no_rotations(1, spread), *turned])
        return functools.partial(_play, equations, table, image, halves, rotations, weights)

    return of_image


def _isochromats_needed(table: PulseTable, most: int, ppm_rad_s: float) -> int:
    """Fewer serve if the angle through which water turns differs little within the voxel."""
    if most == 1 or not any(group.kind.feels_spread for group in table.groups):
        return 1
    if not all(isinstance(group.numbers, np.ndarray) for group in table.groups):
        return most
    spreads_rad = [np.zeros((len(table.order), 1))]
    for group in table.groups:
        amplitude_rad_s, _, duration_s = np.moveaxis(np.asarray(group.numbers), -1, 0)
        spread_rad = (B0_SPREAD_PPM * ppm_rad_s + B1_SPREAD * np.abs(amplitude_rad_s)) * duration_s
        spread_rad = np.broadcast_to(spread_rad, (len(table.order), spread_rad.shape[1]))
        spreads_rad.append(group.kind.feels_spread * spread_rad)
    total_rad = np.take_along_axis(np.hstack(spreads_rad), table.order, 1).sum(axis=1).max()
    return min(most, 4 if total_rad < _SMALL_SPREAD_RAD else 2 * math.ceil(4 + total_rad))


def _as_train(table: PulseTable, image: Array | int, count: int) -> Train:
    """A train that dephases water much as the image does, to choose the isochromats by."""
    amplitude, offset, duration_s, gap_s = jnp.asarray(table.main_pulse)[image]
    # Between hard pulses water lies across z, and B0 dephases it as it does far off resonance.
    is_hard = (abs(offset) < abs(amplitude)) & (duration_s < gap_s)
    offset = jnp.where(is_hard, _FAR_RAD_S, offset)
    pulse = Rf(amplitude, offset, duration_s, table.main_shape)
    return Train(pulse, gap_s, False, 1.0, 1, count)  # type: ignore[arg-type]  # a traced gap


def _slots(group: Group, image: Array | int) -> tuple[Array, Array]:
    row = image if len(group.numbers) > 1 else 0
    return jnp.asarray(group.numbers)[row], jnp.asarray(group.shape_index)[row]


def _steps(group: Group, shape: Array) -> tuple[Array, Array, Array]:
    """A shape's real parts, imaginary parts and shares, (step, end)."""
    real, imaginary, shares = map(jnp.asarray, (group.values.real, group.values.imag, group.shares))
    return real[shape], imaginary[shape], shares[shape]


def _solve(
    equations: Equations, group: Group, image: Array | int
) -> Float[Array, "slot half row row voxel"]:
    """The changes that each pulse makes up to its middle, and from there on."""
    size = equations.size
    zero = jnp.zeros((size, size, *equations.tissue.shape))

    def solve(slot: tuple[Array, Array]) -> Array:
        (amplitude, offset, duration_s), shape = slot
        if group.kind.method == "relaxation":
            return jnp.stack([zero + _relaxation(equations, duration_s), zero])
        if group.kind.method == "block":
            half = block_change(equations, Rf(amplitude, offset, duration_s / 2))
            return jnp.stack([zero + half] * 2)
        amplitude *= equations.tissue.b1_scale
        absorbs = absorption(equations.tissue, offset)
        is_complex = group.values.imag.any()

        def extend(halves: tuple[Array, Array], step: tuple) -> tuple[tuple[Array, Array], None]:
            changes = [
                equations.change(
                    amplitude * real,
                    offset,
                    share * duration_s,
                    amplitude * imaginary if is_complex else None,
                    absorbs,
                )
                for real, imaginary, share in zip(*step)
            ]
            return (compose(changes[0], halves[0]), compose(halves[1], changes[-1])), None

        return jnp.stack(jax.lax.scan(extend, (zero, zero), _steps(group, shape))[0])

    return jax.lax.map(solve, _slots(group, image))


def _relaxation(equations: Equations, duration_s: Array) -> Float[Array, "row row voxel"]:
    """The change of a spoiler and a delay."""
    change = equations.longitudinal(duration_s)
    # That matrix acts on z - 1.
    change = jnp.concatenate([change, -change.sum(axis=1, keepdims=True)], axis=1)
    padding = [(0, equations.size - length) for length in change.shape[:2]]
    is_transverse = np.arange(equations.size) >= equations.x
    return jnp.pad(change, [*padding, (0, 0)]) - np.diag(is_transverse * 1.0)[..., None]


def _no_rotations(slots: int, spread: Isochromats) -> Array:
    return jnp.zeros((slots, 4, *spread.shift_rad_s.shape)).at[:, 0].set(1)


def _rotations(
    tissue: Tissue, spread: Isochromats, group: Group, image: Array | int
) -> Float[Array, "slot 4 isochromat voxel"]:
    """What makes the centre turn water as each isochromat does, in the middle of each pulse."""
    if not group.kind.feels_spread:
        return _no_rotations(group.numbers.shape[1], spread)
    shift, b1_scale = with_centre(tissue, spread)

    def rotate(slot: tuple[Array, Array]) -> Array:
        (amplitude, offset, duration_s), shape = slot

        def extend(halves: tuple[Rotation, Rotation], step: tuple) -> tuple[tuple, None]:
            turns = [
                step_rotation(b1_scale * amplitude, x, y, offset - shift, share * duration_s)
                for x, y, share in zip(*step)
            ]
            return (halves[0].then(turns[0]), turns[-1].then(halves[1])), None

        zero = jnp.zeros(spread.shift_rad_s.shape[1:]) * shift
        none = Rotation(zero + 1, zero, zero, zero)
        halves = jax.lax.scan(extend, (none, none), _steps(group, shape))[0]
        return jnp.stack(relative_to_centre(*halves))

    return as_one_kernel(lambda slots: jax.lax.map(rotate, slots))(_slots(group, image))


def _play(
    equations: Equations,
    table: PulseTable,
    image: Array | int,
    halves: Float[Array, "slot half row row voxel"],
    rotations: Float[Array, "slot 4 isochromat voxel"] | None,
    weights: Float[Array, " isochromat"],
    start: Magnetization,
) -> tuple[Magnetization, Record]:
    """Every isochromat starts from the voxel's mean, and the results are means again."""
    one = equations.one
    x = equations.x
    y = equations.y
    water = np.array([x, y, 0])
    transverse = start.x + start.y or (jnp.zeros(()),) * (equations.size - x)
    rows = (*start.z, jnp.ones(()), *transverse)
    state = jnp.stack([jnp.broadcast_to(row, (len(weights), halves.shape[-1])) for row in rows])

    def play_event(carry: tuple[Array, Array], event: tuple) -> tuple[tuple[Array, Array], None]:
        state, recorded = carry
        slot, sin, cos, is_before_adc = event
        turned = (cos * state[x:y] - sin * state[y:], sin * state[x:y] + cos * state[y:])
        state = materialize(jnp.concatenate([state[:x], *turned]))
        state = materialize(state + product(halves[slot, 0], state))
        if rotations is not None:
            changes = Rotation(*rotations[slot]).change_of([state[row] for row in water])
            moved = dict(zip(water.tolist(), changes))
            state = materialize(jnp.stack([row + moved.get(i, 0.0) for i, row in enumerate(state)]))
        state = materialize(state + product(halves[slot, 1], state))
        now = jnp.stack([state[row] for row in water])
        return (state, jnp.where(is_before_adc, now, recorded)), None

    xp = np if isinstance(table.turns_rad, np.ndarray) else jnp
    is_before_adc = np.arange(table.order.shape[1]) < table.adc_after[:, None]
    columns = (table.order, xp.sin(table.turns_rad), xp.cos(table.turns_rad), is_before_adc)
    events = tuple(jnp.asarray(column)[image] for column in columns)
    play_all = as_one_kernel(lambda *carry: jax.lax.scan(play_event, carry, events)[0])
    end, recorded = (
        (rows * weights[:, None]).sum(axis=1) for rows in play_all(state, state[water])
    )
    record = Record(jnp.sqrt(recorded[0] ** 2 + recorded[1] ** 2 + 1e-24), recorded[2])
    if table.spoiled_at_end:
        return Magnetization(tuple(end[:one])), record
    return Magnetization(tuple(end[:one]), tuple(end[x:y]), tuple(end[y:])), record

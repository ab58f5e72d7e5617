"""Affine steps as matrices: their products, powers and fixed points.

A matrix is (row, column, *batch). Unless stated otherwise it holds the change P - I that a step
makes, not the propagator P itself, which keeps the digits of slow modes in float32.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.kernels import product
from autoprotocol.physics.pools import Magnetization
from autoprotocol.physics.solver import Step
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Train


def compose(
    later: Float[Array, "row row *batch"], earlier: Float[Array, "row row *batch"]
) -> Float[Array, "row row *batch"]:
    """The change of two steps in turn: (I + later)(I + earlier) - I."""
    return materialize(later + earlier + product(later, earlier))


def repeated(
    change: Float[Array, "row row *batch"],
    columns: Float[Array, "row column *batch"],
    count: Array | float,
    most: int,
) -> Float[Array, "row column *batch"]:
    """Apply a step `count` times, Pᶜᵒᵘⁿᵗ · columns, by repeated squaring.

    Args:
        change: P - I.
        columns: The states to advance, one in each column.
        count: Between whole numbers the result is interpolated linearly.
        most: The largest count, which fixes the length of the compiled loop.

    Returns:
        The advanced states, or NaN if `count` exceeds `most`.
    """
    whole = jnp.floor(count).astype(int)
    columns += jnp.where(count > most, jnp.nan, count - whole) * product(change, columns)

    def apply_bit(carry: tuple[Array, Array], bits: Array) -> tuple[tuple[Array, Array], None]:
        def square_and_apply(change: Array, columns: Array) -> tuple[Array, Array]:
            change = compose(change, change)
            return change, columns + (bits & 1) * product(change, columns)

        return jax.lax.cond(bits > 0, square_and_apply, lambda *same: same, *carry), None

    columns = materialize(columns)
    columns += (whole & 1) * product(change, columns)
    return jax.lax.scan(apply_bit, (change, columns), whole >> jnp.arange(1, most.bit_length()))[0][
        1
    ]


def after_pulses(
    train: Train,
    first: Float[Array, "row column *batch"],
    period: Float[Array, "row row *batch"],
    start: Float[Array, "row column *batch"],
) -> Float[Array, "row column *batch"]:
    """The states after all the pulses of a train.

    Args:
        train: Gives the number of pulses and its upper limit.
        first: What the first pulse adds to `start`.
        period: The change that a gap and one more pulse make.
        start: The states before the train, one in each column.
    """
    start = materialize(start + jnp.minimum(train.pulses, 1) * first)
    return repeated(period, start, jnp.maximum(train.pulses - 1, 0), train.most_pulses - 1)


def step_of(matrix: Float[Array, "row row voxel"]) -> Step:
    """The step that applies a propagator P (not P - I) to a spoiled state.

    Rows and columns are each pool's z, and last the constant 1.
    """
    return lambda state: Magnetization(
        z=tuple(
            materialize(sum((x * z for x, z in zip(row, state.z)), row[-1])) for row in matrix[:-1]
        )
    )


def identity(like: Float[Array, "row ..."]) -> Float[Array, "row row 1"]:
    """The identity matrix with as many rows as `like`, and its dtype."""
    return jnp.eye(len(like), dtype=like.dtype)[..., None]


def change_of(step: Step, like: Magnetization) -> Float[Array, "row row voxel"]:
    """The matrix P - I of an affine step between spoiled states.

    Args:
        step: The step, which must be affine in the state.
        like: Any state of the right shape and dtype.

    Returns:
        A matrix whose rows and columns are the entries of `like.z`, and last the constant 1.
    """
    zero = jnp.zeros_like(jnp.stack(like.z))

    def change(z: Array) -> Array:
        end = step(Magnetization(tuple(z)))
        return jnp.stack(jnp.broadcast_arrays(*(a - b for a, b in zip(end.z, z)), 0.0))

    def column(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(change, (zero,), (jnp.broadcast_to(direction, zero.T.shape).T,))

    directions = jnp.eye(len(zero), dtype=zero.dtype)
    constant, columns = jax.vmap(column, out_axes=(None, 1))(directions)
    return jnp.concatenate([columns, constant[:, None]], axis=1)


def in_steady_state(
    play: Callable[[Magnetization], tuple[Magnetization, Array]], like: Magnetization
) -> tuple[Magnetization, Array]:
    """Solve for the periodic steady state, z = A z + b.

    Args:
        play: One repetition, from a spoiled state to the next and the signal. It must be affine.
        like: Any state of the right shape and dtype.

    Returns:
        The state that `play` leaves unchanged, and the signal that it gives from that state.
    """

    def with_signal(state: Magnetization) -> Magnetization:
        end, signal = play(Magnetization(state.z[:-1]))
        return Magnetization((*end.z, signal + state.z[-1]))

    *rows, signal, _ = change_of(with_signal, Magnetization((*like.z, like.z[0])))
    # Gauss-Jordan needs no pivots here, since relaxation makes A a contraction.
    for i in range(len(rows)):
        pivot = rows[i] / rows[i][i]
        rows = [pivot if j == i else row - row[i] * pivot for j, row in enumerate(rows)]
        signal -= signal[i] * pivot
    return Magnetization(tuple(-row[-1] for row in rows)), signal[-1]

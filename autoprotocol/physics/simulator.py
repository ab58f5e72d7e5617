"""Plays events on a tissue, image after image, with either solver."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.exponential import is_exponential
from autoprotocol.physics.fusion import as_one_kernel
from autoprotocol.physics.kernels import once, sin_cos
from autoprotocol.physics.pools import Magnetization, Tissue, equilibrium
from autoprotocol.physics.solver import Solver, Step
from autoprotocol.schedule.events import Adc, Delay, Event, Events, Excitation, Rf, Spoiler

Image: TypeAlias = Callable[[Magnetization, Array], tuple[Magnetization, Array]]
"""From the state before the image of this index to the state after it, and its signal."""


def play(image: Image, tissue: Tissue, images: int, store_exponentials: bool = True) -> Array:
    """Signals (image, voxel) of a scan that starts at equilibrium.

    Reverse mode plays each image again from its starting state. Storing its exponentials pays if
    most images have them.
    """
    policy = is_exponential if store_exponentials else None
    image = jax.checkpoint(image, prevent_cse=False, policy=policy)
    return jax.lax.scan(image, equilibrium(tissue), jnp.arange(images))[1]


def image_player(solver_type: type[Solver], tissue: Tissue, events: Events) -> Image:
    solver = solver_type(tissue)
    events = jax.tree.map(jnp.asarray, events)
    # An event that all images share is solved once, outside the loop over images.
    shared = {
        position: _step(solver, tissue, event)
        for position, event in enumerate(events)
        if all(jnp.ndim(field) == 0 for field in event)
    }

    def image(state: Magnetization, index: Array) -> tuple[Magnetization, Array]:
        for position, event in enumerate(events):
            if isinstance(event, Adc):
                signal = state.y[0]
            event = jax.tree.map(lambda field: field[index] if field.ndim else field, event)
            state = (shared.get(position) or _step(solver, tissue, event))(state)
        return state, signal

    return as_one_kernel(image) if solver.elementwise else image


def _step(solver: Solver, tissue: Tissue, event: Event) -> Step:
    match event:
        case Rf(amplitude, offset, duration):
            return solver.saturate(
                tissue.b1_scale * amplitude, jnp.asarray(offset), jnp.asarray(duration)
            )
        case Delay(duration):
            return solver.relax(jnp.asarray(duration))
        case Excitation(flip):
            return _excite(tissue.b1_scale * flip)
        case Spoiler():
            return lambda state: Magnetization(state.z)
        case Adc():
            return lambda state: state


def _excite(flip_rad: Array) -> Step:
    sin, cos = sin_cos(flip_rad)
    return lambda state: Magnetization(
        z=(once(state.z[0] * cos), *state.z[1:]), y=(state.z[0] * sin,)
    )

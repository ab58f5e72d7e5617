"""The forward model, as users call it."""

import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from autoprotocol.errors import InputError
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import SolverName
from autoprotocol.forward.signals import signals
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import nearest
from autoprotocol.schedule.record import Schedule


def simulate(
    scenario: Scenario,
    schedule: Schedule,
    values: Mapping[str, ArrayLike] | None = None,
    solver: SolverName = "auto",
) -> Array:
    """Noise-free signals (voxel, image), over that of a fully relaxed 90° image.

    `values` gives parameters, such as `amine.k_hz`, as arrays over voxels that broadcast together.
    The rest take their range's middle. Works under `jit`, `vmap` and every mode of differentiation.
    """
    model, values = scenario.model, values or {}
    if solver not in typing.get_args(SolverName):
        raise InputError(f"no solver is called {solver!r}. Use numerical, analytical or auto.")
    for name in values:
        if name not in model.priors:
            raise InputError(
                f"{name!r} is no parameter. Did you mean {nearest(name, model.priors)}?"
            )
    arrays = {name: jnp.asarray(value, float) for name, value in values.items()}
    schedule = Schedule(*(jnp.asarray(field, float) for field in schedule))
    if len({field.shape for field in schedule}) > 1 or schedule.b1_ut.ndim != 1:
        raise InputError(
            "a schedule's five fields need one value for each image. Check their shapes."
        )
    try:
        shape = jnp.broadcast_shapes((1,), *(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"the values' shapes do not broadcast: {shapes}.") from None
    if 0 in shape:
        return jnp.zeros((*shape, schedule.images))
    flat = {name: jnp.broadcast_to(array, shape).ravel() for name, array in arrays.items()}
    return signals(model, schedule, flat, solver).reshape(*shape, schedule.images)


def draw_tissues(scenario: Scenario, voxels: int, seed: int = 0) -> dict[str, Array]:
    """Random values of every parameter that has a range, as training draws them."""
    return draw(scenario.model, jax.random.key(seed), voxels)

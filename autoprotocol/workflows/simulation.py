"""The forward model, as users call it."""

import dataclasses
import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from autoprotocol.errors import InputError
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.forward.signals import signals
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import nearest
from autoprotocol.schedule.overlaps import check_times
from autoprotocol.schedule.protocol import Protocol
from autoprotocol.schedule.record import Schedule


def simulate(
    scenario: Scenario | Model,
    schedule: Schedule,
    values: Mapping[str, ArrayLike] | None = None,
    solver: SolverName = "auto",
    *,
    protocol: Protocol | None = None,
) -> Float[Array, "*voxel image"]:
    """Simulate noise-free signals with the Bloch-McConnell equations.

    It works under `jit`, `vmap` and every mode of differentiation.

    Args:
        scenario: The tissue, the scanner and the protocol; or the `model` of a design.
        schedule: Five values for each image, each of shape (image,).
        values: Tissue parameters by name, such as "amine.k_hz", broadcast to (*voxel,). Omitted
            ones take the middle of their range.
        solver: "numerical", "analytical", or "auto" to choose for each image.
        protocol: Segments of any blocks, to play in place of the scenario's.

    Returns:
        Signals divided by that of a fully relaxed 90° image. An excitation of inverted water
        gives a negative signal, of which an image shows the magnitude.
    """
    model = _model_of(scenario)
    if protocol:
        model = dataclasses.replace(
            model, acquisition=model.acquisition._replace(protocol=protocol)
        )
    values = values or {}
    if solver not in typing.get_args(SolverName):
        raise InputError(f"no solver is called {solver!r}. Use numerical, analytical or auto.")
    for name in values:
        if name not in model.priors:
            raise InputError(
                f"{name!r} is no parameter. Did you mean {nearest(name, model.priors)}?"
            )
    arrays = {name: jnp.asarray(value, float) for name, value in values.items()}
    given = Schedule(*schedule)
    schedule = Schedule(*(jnp.asarray(x, float) for x in schedule))
    if len({field.shape for field in schedule}) > 1 or schedule.b1_ut.ndim != 1:
        raise InputError(
            "a schedule's five fields need one value for each image. Check their shapes."
        )
    if not any(isinstance(field, jax.core.Tracer) for field in jax.tree.leaves(given)):
        check_times(model.acquisition, given)
    try:
        shape = jnp.broadcast_shapes((1,), *(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"the values' shapes do not broadcast: {shapes}.") from None
    if not any(isinstance(array, jax.core.Tracer) for array in arrays.values()):
        model.prior.check_consistent(arrays)
    if 0 in shape:
        return jnp.zeros((*shape, schedule.images))
    flat = {name: jnp.broadcast_to(array, shape).ravel() for name, array in arrays.items()}
    return signals(model, schedule, flat, solver, signed=True).reshape(*shape, schedule.images)


def draw_tissues(scenario: Scenario | Model, voxels: int, seed: int = 0) -> dict[str, Array]:
    """Draw random values of every parameter that varies, as training does.

    Args:
        scenario: Its prior is sampled.
        voxels: The length of each array.
        seed: The same seed gives the same values.
    """
    return draw(_model_of(scenario), jax.random.key(seed), voxels)


def _model_of(scenario: Scenario | Model) -> Model:
    return scenario if isinstance(scenario, Model) else scenario.model

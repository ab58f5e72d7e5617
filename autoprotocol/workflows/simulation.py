"""The forward model, as users call it."""

import typing
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from autoprotocol.errors import InputError
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import SolverName
from autoprotocol.forward.signals import signals
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import nearest
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule

_ROUNDING_S = 1e-5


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
    given, schedule = Schedule(*schedule), Schedule(*(jnp.asarray(x, float) for x in schedule))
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
    return signals(model, schedule, flat, solver).reshape(*shape, schedule.images)


def check_times(acquisition: Acquisition, schedule: Schedule) -> None:
    """Refuse a schedule in which an image's events would overlap or run backwards."""
    readout = acquisition.readout
    needed_s = readout.delay_s + readout.span_s + acquisition.saturation.margin_s
    for name, least_s in (("tsat_s", 0.0), ("trec_s", needed_s)):
        times_s = np.asarray(getattr(schedule, name))
        for index in np.flatnonzero(times_s < least_s - _ROUNDING_S)[:1]:
            raise InputError(
                f"image {index + 1} has a {name} of {times_s[index]:g}, but needs at least "
                f"{least_s:g}. Recovery includes readout.delay_s and the readout."
            )


def draw_tissues(scenario: Scenario, voxels: int, seed: int = 0) -> dict[str, Array]:
    """Random values of every parameter that has a range, as training draws them."""
    return draw(scenario.model, jax.random.key(seed), voxels)

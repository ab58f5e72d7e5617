"""How well an estimate explains the signals that it came from."""

import jax.numpy as jnp
from jax import Array

from autoprotocol.forward import signals as forward
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule


def residual(
    model: Model, schedule: Schedule, signals: Array, values: Parameters, solver: forward.SolverName
) -> Array:
    """The RMS misfit of the re-simulated signal over the noise: near 1 where the model holds."""
    clean = forward.signals(model, schedule, values, solver)
    expected = jnp.sqrt(clean**2 + model.noise**2)  # a magnitude's mean, closely
    if not model.m0_known:
        m0 = (signals * expected).sum(axis=-1) / (expected**2).sum(axis=-1)
        signals = signals / m0[:, None]
    return jnp.sqrt(((signals - expected) ** 2).mean(axis=-1)) / model.noise

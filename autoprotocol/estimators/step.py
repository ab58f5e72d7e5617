"""The one training step: from noise-free examples to a regressor's loss."""

import jax.numpy as jnp
from jax import Array

from autoprotocol.estimators.examples import Examples
from autoprotocol.estimators.fitting import regression_loss
from autoprotocol.estimators.network import measure, network_inputs
from autoprotocol.estimators.regressor import Regressor
from autoprotocol.forward.model import Model


def noisy_inputs(model: Model, examples: Examples, key: Array) -> Array:
    """A network's inputs (voxel, input) from one noisy scan of the examples."""
    return network_inputs(model, *measure(model, examples.signals, examples.values, key))


def batch_loss(
    model: Model,
    names: tuple[str, ...],
    regressor: Regressor,
    examples: Examples,
    key: Array,
    batch_norm: bool = False,
) -> tuple[Array, Array]:
    """The loss and each name's mean squared error, on one noisy scan of the examples."""
    inputs = noisy_inputs(model, examples, key)
    if batch_norm:
        inputs = (inputs - inputs.mean(axis=0)) / jnp.sqrt(inputs.var(axis=0) + 1e-8)
    return regression_loss(model, names, regressor, inputs, examples.values)

"""Training a network for a fixed schedule, on signals from the numerical solver."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.estimators.examples import Examples, scanned, simulate_examples
from autoprotocol.estimators.network import (
    HIDDEN,
    NUISANCE_HIDDEN,
    Network,
    groups,
    measure,
    network_inputs,
    scaled,
)
from autoprotocol.estimators.regressor import NOISE_REACH, Perceptron, Regressor, Weights, whitening
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.runtime.checkpoint import Checkpoint
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress, Trainer, generator, muon

BATCH = 256
RATE = 6e-3
_STEPS = 7000
_FINAL_BATCH = 1024
_RESIDUAL_LAYERS = 2
_TISSUES = 2**18
_COVERAGE = ((1, 0.6827), (2, 0.9545))


def untrained(
    model: Model, schedule: Schedule, key: Array, hidden: tuple[int, ...] = HIDDEN
) -> Network:
    """A network whose input is whitened for this schedule."""
    network_key, tissue_key, noise_key = jax.random.split(key, 3)
    examples = simulate_examples(model, schedule, tissue_key, 1)
    scans = (scanned(model, examples, x, model.noise) for x in jax.random.split(noise_key))
    inputs = jax.jit(network_inputs, static_argnums=0)
    first, second = (np.asarray(inputs(model, scan.signals, scan.known)) for scan in scans)
    noise_variance = float(np.var((first - second)[:, : schedule.images]) / 2)
    rng = generator(network_key)
    regressors = []
    for widths, names in zip((hidden, NUISANCE_HIDDEN), groups(model)):
        perceptron = Perceptron(widths, len(names))
        weights = perceptron.first_weights(first.shape[1], rng)
        regressors.append(Regressor(perceptron, weights, *whitening(first, noise_variance)))
    return Network(model, tuple(regressors))


def noisy_inputs(
    model: Model, examples: Examples, key: Array, level: Float[Array, " voxel"] | None = None
) -> Float[Array, "voxel input"]:
    """The network's inputs for a simulated scan of these examples.

    Args:
        model: The noise, and the errors of the known maps.
        examples: Tissues and their noise-free signals.
        key: A random key.
        level: The log of each voxel's noise divided by the model's. By default, 0.
    """
    noise = None if level is None else model.noise * jnp.exp(level)[:, None]
    return network_inputs(model, *measure(model, examples.signals, examples.values, key, noise))


def batch_loss(
    model: Model,
    names: tuple[str, ...],
    regressor: Regressor,
    examples: Examples,
    key: Array,
    level: Float[Array, " voxel"] | None = None,
    batch_norm: bool = False,
) -> tuple[Float[Array, ""], Float[Array, " output"]]:
    """The loss of one training step: `regression_loss` on `noisy_inputs`, with their arguments.

    Args:
        batch_norm: Whether each input is first standardized over the batch.
    """
    inputs = noisy_inputs(model, examples, key, level)
    if batch_norm:
        inputs = (inputs - inputs.mean(axis=0)) / jnp.sqrt(inputs.var(axis=0) + 1e-8)
    return regression_loss(model, names, regressor, inputs, examples.values, level)


def regression_loss(
    model: Model,
    names: tuple[str, ...],
    regressor: Regressor,
    inputs: Float[Array, "voxel input"],
    values: Parameters,
    level: Float[Array, " voxel"] | None = None,
) -> tuple[Float[Array, ""], Float[Array, " output"]]:
    """The mean of log squared errors, which balances the parameters, and those errors.

    Noisier examples weigh less. The deviations are fitted as quantiles of the errors, so that one
    and two of them cover what a Gaussian's do.
    """
    mean, log_sd = regressor(inputs, level)
    target = jnp.stack(scaled(model, names, values), axis=-1)
    weights = 1 if level is None else jnp.exp(-1.5 * level)[:, None]
    mse = (weights * (mean - target) ** 2).mean(axis=0)
    error = jax.lax.stop_gradient(jnp.abs(jnp.clip(mean, -0.5, 0.5) - target) / jnp.exp(log_sd))
    quantile_loss = sum((log_sd * ((error <= sds) - share)).mean() for sds, share in _COVERAGE)
    return jnp.log(mse).mean() + quantile_loss, mse


def trainings(
    network: Network,
    schedule: Schedule,
    key: Array,
    effort: float,
    progress: Progress,
    checkpoint: Checkpoint,
) -> list[Callable[[], tuple[Regressor, Curve]]]:
    """A job for each regressor, which returns it trained, with its mean squared errors."""
    model = network.model
    regressors = list(network.regressors)
    if regressors[0].perceptron.hidden == HIDDEN:  # a published method's network keeps its shape
        regressors[0] = regressors[0].deepened(_RESIDUAL_LAYERS)
    tissue_key, key = jax.random.split(key)
    tissues = round(_TISSUES * min(effort, 4))
    on_simulated = functools.partial(progress, "Simulating the final schedule")
    on_trained = functools.partial(progress, "Training the network")
    on_simulated(0)
    examples = jax.device_put(simulate_examples(model, schedule, tissue_key, tissues, on_simulated))
    on_trained(0)

    def train(index: int) -> tuple[Regressor, Curve]:
        regressor = regressors[index]
        names = groups(model)[index]

        def loss(
            weights: Weights, key: Array, data: tuple[Regressor, Examples]
        ) -> tuple[Array, Array]:
            regressor, examples = data
            pick_key, level_key, noise_key = jax.random.split(key, 3)
            picked = jax.random.randint(pick_key, (_FINAL_BATCH,), 0, len(examples.signals))
            batch = jax.tree.map(lambda x: x[picked], examples)
            regressor = regressor.replace(weights=weights)
            level = math.log(NOISE_REACH) * (
                jax.random.uniform(level_key, (2, _FINAL_BATCH)).sum(0) - 1
            )
            return batch_loss(model, names, regressor, batch, noise_key, level)

        weights, curve = Trainer(loss, direction=muon(), checkpoint=checkpoint).run(
            regressor.weights,
            key,
            steps=math.ceil(_STEPS * effort),
            rates=RATE,
            data=(regressor, examples),
            on_entry=on_trained if index == 0 else lambda done: None,
        )
        return regressor.replace(weights=weights), curve

    return [functools.partial(train, index) for index in range(len(network.regressors))]

"""The benchmark's fixed network recipe. It shares only the simulator with the product.

Rician noise, 2-norm normalization unless M0 is known, whitened input, three SiLU layers of 96,
Adam with a cosine rate from 6e-3, 12,000 steps of 256 fresh tissues, and the mean log MSE.
"""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen

import autoprotocol

STEPS = 12_000
BATCH = 256
WIDTH = 96
RATE = 6e-3
STEPS_AT_ONCE = 250


def examples(scenario, schedule, count, seed):
    """Inputs, and the estimated parameters over their ranges' widths."""
    priors = scenario.model.priors
    values = autoprotocol.draw_tissues(scenario, count, seed)
    clean = np.asarray(autoprotocol.simulate(scenario, schedule, values, "numerical"))
    real, imaginary = np.random.default_rng(seed).normal(0, scenario.noise, (2, *clean.shape))
    signals = np.hypot(clean + real, imaginary)
    if scenario.m0 != "known":
        signals /= np.linalg.norm(signals, axis=1, keepdims=True)

    def scaled(names):
        return [(values[name] - priors[name].middle) / priors[name].width for name in names]

    inputs = np.column_stack([signals, *scaled(scenario.known)])
    return inputs, np.column_stack(scaled(scenario.estimate))


def scores(scenario, schedules):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(functools.partial(score, scenario), schedules))


def gain(theirs, ours):
    return np.exp(np.log(theirs / ours).mean())


def score(scenario, schedule):
    """Each estimated parameter's RMSE over its range's width, on fresh tissues."""
    inputs, _ = examples(scenario, schedule, 20_000, seed=1)
    variances, directions = np.linalg.eigh(np.cov(inputs.T))
    centre = inputs.mean(axis=0)
    rotation = directions / np.sqrt(variances + 1e-10)

    def whitened(count, seed):
        inputs, targets = examples(scenario, schedule, count, seed)
        return ((inputs - centre) @ rotation).astype(np.float32), targets

    layers = [layer for _ in range(3) for layer in (linen.Dense(WIDTH), linen.silu)]
    network = linen.Sequential([*layers, linen.Dense(len(scenario.estimate))])
    weights = network.init(jax.random.key(0), jnp.zeros(len(centre)))
    adam = optax.adam(optax.cosine_decay_schedule(RATE, STEPS))

    def mse(weights, inputs, targets):
        return ((network.apply(weights, inputs) - targets) ** 2).mean(axis=0)

    @functools.partial(jax.jit, compiler_options=autoprotocol.compiler_options())
    def advance(carry, batches):
        def step(carry, batch):
            weights, state = carry
            gradient = jax.grad(lambda weights: jnp.log(mse(weights, *batch)).mean())(weights)
            updates, state = adam.update(gradient, state)
            return (optax.apply_updates(weights, updates), state), None

        return jax.lax.scan(step, carry, batches)[0]

    carry = (weights, adam.init(weights))
    for part in range(STEPS // STEPS_AT_ONCE):
        fresh = whitened(STEPS_AT_ONCE * BATCH, seed=100 + part)
        carry = advance(carry, [x.reshape(STEPS_AT_ONCE, BATCH, -1) for x in fresh])
    return np.sqrt(np.asarray(mse(carry[0], *whitened(64_000, seed=2))))

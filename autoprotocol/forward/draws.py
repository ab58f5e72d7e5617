"""Random tissues, and the noise with which they are measured."""

import functools
import math
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri

from autoprotocol.forward.model import Model, Prior

Parameters: TypeAlias = dict[str, Array]
"""Parameter name to its values over voxels."""

_MAX_REDRAWS = 200


@functools.partial(jax.jit, static_argnames=("model", "voxels"))
def draw(model: Model, key: Array, voxels: int) -> Parameters:
    """Every parameter that varies. A pool whose T2 comes out above its T1 is drawn again."""
    priors = model.priors
    key, first = jax.random.split(key)
    uniform = jax.random.uniform(first, (len(model.varying), voxels))
    values = {name: _quantile(priors[name], u) for name, u in zip(model.varying, uniform)}
    for index, group in enumerate(("water", *(pool.name for pool in model.pools))):
        t1, t2 = f"{group}.t1_s", f"{group}.t2_s"
        if priors[t2].high > priors[t1].low:
            pair = _ordered(priors[t1], priors[t2], jax.random.fold_in(key, index), voxels)
            values |= {name: value for name, value in zip((t1, t2), pair) if name in values}
    return values


def add_noise(signals: Array, noise: Array | float, key: Array) -> Array:
    """Rician: the magnitude after Gaussian noise of this size in each channel."""
    real, imaginary = noise * jax.random.normal(key, (2, *signals.shape), signals.dtype)
    return jnp.sqrt((signals + real) ** 2 + imaginary**2)


def measure_known(model: Model, values: Parameters, key: Array) -> Parameters:
    """The known maps as the user would bring them, with their stated errors."""
    measured = {known.name: values[known.name] for known in model.known}
    inexact = [known for known in model.known if not known.is_exact]
    draws = [
        jax.random.normal(jax.random.fold_in(key, index), values[known.name].shape)
        for index, known in enumerate(inexact)
    ]
    for known, row in zip(inexact, np.linalg.cholesky(model.error_correlation).tolist()):
        error = sum(part * own for part, own in zip(row, draws) if part)
        measured[known.name] = values[known.name] + error * known.sd(values[known.name])
    return measured


def _quantile(prior: Prior, u: Array) -> Array:
    if prior.kind == "log":
        return prior.low * jnp.exp(u * math.log(prior.high / prior.low))
    if prior.kind == "normal":
        low, high = (ndtr((end - prior.mean) / prior.sd) for end in (prior.low, prior.high))
        return jnp.clip(
            prior.mean + prior.sd * ndtri(low + u * (high - low)), prior.low, prior.high
        )
    return prior.low + u * prior.width


def _ordered(t1: Prior, t2: Prior, key: Array, voxels: int) -> Array:
    def redraw(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, pair, pending = carry
        u = jax.random.uniform(jax.random.fold_in(key, turn), (2, voxels))
        fresh = jnp.stack([_quantile(t1, u[0]), _quantile(t2, u[1])])
        accept = pending & (fresh[1] <= fresh[0])
        return turn + 1, jnp.where(accept, fresh, pair), pending & ~accept

    # Where the ranges leave almost no room, what is never accepted stays in the valid corner.
    corner = jnp.stack([jnp.full(voxels, t1.high, float), jnp.full(voxels, t2.low, float)])
    start = (jnp.zeros((), int), corner, jnp.ones(voxels, bool))
    return jax.lax.while_loop(lambda c: (c[0] < _MAX_REDRAWS) & c[2].any(), redraw, start)[1]

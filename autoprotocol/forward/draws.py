"""Random tissues, and the errors of the maps that are known of them."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from autoprotocol.forward.distributions import Distribution
from autoprotocol.forward.model import Model
from autoprotocol.forward.prior import MAX_REDRAWS, SELECTORS, Prior

type Parameters = dict[str, Array]
"""Each parameter's or variable's values over voxels, by name."""


def draw(model: Model, key: Array, voxels: int) -> Parameters:
    """Draw tissues from the model's prior. See `Prior.sample`."""
    return sample(model.prior, key, voxels)


@functools.partial(jax.jit, static_argnames=("prior", "voxels"))
def sample(prior: Prior, key: Array, voxels: int) -> Parameters:
    """The implementation of `Prior.sample`."""
    key, first_key = jax.random.split(key)
    numbers = len(prior.varying) + SELECTORS * bool(prior.correlated)
    uniform = jax.random.uniform(first_key, (numbers, voxels))
    marginals = prior.marginals
    overlapping = {
        index: (t1, t2)
        for index, (t1, t2) in enumerate(prior.relaxation_pairs)
        if marginals[t2].high > marginals[t1].low
    }
    times = [name for pair in overlapping.values() for name in pair]
    if all(isinstance(marginals[name], Distribution) for name in times):
        values = prior.from_uniform(uniform)
        for index, names in overlapping.items():
            t1, t2 = (marginals[name] for name in names)
            assert isinstance(t1, Distribution)
            assert isinstance(t2, Distribution)
            pair = _ordered_pair(t1, t2, jax.random.fold_in(key, index), voxels)
            values |= {name: value for name, value in zip(names, pair) if name in values}
    else:
        values = prior.from_uniform(_ordered_tissues(prior, uniform, key))
    formulas = [name for name in prior.formulas if name in marginals and marginals[name].width]
    return values | prior.evaluate(values, formulas)


def measure_known(model: Model, values: Parameters, key: Array) -> Parameters:
    """Add the stated errors to the true values of the known maps, each of shape (voxel,)."""
    measured = {known.name: values[known.name] for known in model.known}
    normals = [
        jax.random.normal(jax.random.fold_in(key, index), values[known.name].shape)
        for index, known in enumerate(model.inexact_maps)
    ]
    for known, row in zip(model.inexact_maps, np.linalg.cholesky(model.error_correlation).tolist()):
        error = sum(weight * normal for weight, normal in zip(row, normals) if weight)
        measured[known.name] = values[known.name] + error * known.sd(values[known.name])
    return measured


def _ordered_pair(
    t1: Distribution, t2: Distribution, key: Array, voxels: int
) -> Float[Array, "2 voxel"]:
    """T1 and T2 that depend on nothing else, so that the rest of a tissue need not be redrawn."""

    def propose(key: Array) -> tuple[Array, Array]:
        uniform = jax.random.uniform(key, (2, voxels))
        pair = jnp.stack([t1.quantile(uniform[0]), t2.quantile(uniform[1])])
        return pair, pair[1] <= pair[0]

    # Where the ranges leave almost no room, what is never accepted stays in the valid corner.
    corner = jnp.stack([jnp.full(voxels, t1.high, float), jnp.full(voxels, t2.low, float)])
    return _rejection_sample(propose, key, corner)


def _ordered_tissues(
    prior: Prior, uniform: Float[Array, "number voxel"], key: Array
) -> Float[Array, "number voxel"]:
    """Uniform numbers whose tissues have T2 ≤ T1. Each keeps its class, so the shares hold."""
    times = [name for pair in prior.relaxation_pairs for name in pair]

    def propose(key: Array) -> tuple[Array, Array]:
        fresh = jax.random.uniform(key, uniform.shape)
        if prior.mixture:
            fresh = fresh.at[-1].set(uniform[-1])
        values = prior.evaluate(prior.from_uniform(fresh), times)
        is_valid = jnp.ones(uniform.shape[1], bool)
        for t1, t2 in prior.relaxation_pairs:
            is_valid &= values[t2] <= values[t1]
        return fresh, is_valid

    return _rejection_sample(propose, key, uniform)


def _rejection_sample(
    propose: Callable[[Array], tuple[Float[Array, "row voxel"], Bool[Array, " voxel"]]],
    key: Array,
    fallback: Float[Array, "row voxel"],
) -> Float[Array, "row voxel"]:
    """Each voxel's first valid proposal."""

    def redraw(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, accepted, is_pending = carry
        proposal, is_valid = propose(jax.random.fold_in(key, turn))
        return (
            turn + 1,
            jnp.where(is_pending & is_valid, proposal, accepted),
            is_pending & ~is_valid,
        )

    start = (jnp.zeros((), int), fallback, jnp.ones(fallback.shape[1], bool))
    return jax.lax.while_loop(lambda c: (c[0] < MAX_REDRAWS) & c[2].any(), redraw, start)[1]

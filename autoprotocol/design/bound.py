"""The Bayesian Cramér-Rao bound: the least error that a schedule allows, near each tissue."""

from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.forward import signals as forward
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model
from autoprotocol.physics.kernels import product
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.record import Schedule

OneSolver: TypeAlias = Literal["analytical", "numerical"]

_ROUNDING = {"analytical": 2e-7, "numerical": 5e-6}  # of a signal, in float32


def cramer_rao_bound(
    model: Model, schedule: Schedule, values: Parameters, solver: OneSolver
) -> Array:
    """Each estimated parameter's least RMSE over its range's width, for these tissues.

    The variance at one tissue is the diagonal of (JᵀJ / σ² + prior precision)⁻¹, over the estimated
    parameters, the nuisances and an unknown M0. It is blind to distant tissues that look alike.
    """
    variance = _variance(*information(model, schedule, values, solver), len(model.estimate))
    return jnp.sqrt(variance.mean(axis=-1))


def information(
    model: Model, schedule: Schedule, values: Parameters, solver: OneSolver
) -> tuple[Array, Array]:
    """J / σ as (parameter, image, voxel), and the prior's precision, in units of each range.

    J comes from differences, with a step that keeps their rounding at a tenth of the noise. One
    larger batch is several times quicker to run and to compile than reverse over forward mode.
    """
    names, priors = (*model.estimate, *model.nuisances), model.priors
    rounding = _ROUNDING[solver if model.acquisition.is_plain else "numerical"]
    step = float(np.clip(10 * rounding / model.noise, 1e-3, 5e-2))
    moves = {
        name: step * priors[name].width * np.array([0, *(n == name for n in names)])
        for name in values
    }
    moved = {name: (value + moves[name][:, None]).ravel() for name, value in values.items()}
    stacked = forward.signals(model, schedule, moved, solver).T
    stacked = stacked.reshape(schedule.images, 1 + len(names), -1).swapaxes(0, 1)
    signals = stacked[0]
    jacobian = (stacked[1:] - signals) / step
    precision = [_prior_precision(model, name, values[name]) for name in names]
    if not model.m0_known:
        jacobian = jnp.concatenate([jacobian, signals[None]])
        precision.append(jnp.ones(signals.shape[-1]))
    # A magnitude loses its information as it sinks into the noise.
    weight = materialize(signals / jnp.sqrt(signals**2 + model.noise**2) / model.noise)
    return materialize(jacobian * weight), jnp.stack(precision)


def _prior_precision(model: Model, name: str, value: Array) -> Array:
    prior = model.priors[name]
    precision = jnp.full_like(value, (prior.width / prior.spread) ** 2)
    for known in model.known:
        if known.name == name:
            error = known.sd(value) / prior.width
            precision += 1 / (error**2 + 1e-8)
    return precision


def _variance(jacobian: Array, precision: Array, count: int) -> Array:
    """The first entries of diag(F⁻¹), where F = JᵀJ + diag(precision).

    J is (parameter, image, voxel). Entry i is the maximum over c of 2cᵢ - cᵀFc, so with the best c
    held still that form has the right gradient too.
    """
    root = _inverse_root(*jax.lax.stop_gradient((jacobian, precision)))
    best = materialize(product(root[:, :count].swapaxes(0, 1), root))
    fitted = product(best, jacobian)
    own = jnp.stack([best[i, i] for i in range(count)])
    return 2 * own - (fitted**2).sum(axis=1) - (best**2 * precision).sum(axis=1)


def _inverse_root(jacobian: Array, precision: Array) -> Array:
    """T with TᵀT = F⁻¹, by Gram-Schmidt on J stacked with the prior.

    Forming F would lose float32's digits. LAPACK's batched QR waits on XLA's thread pool, and
    deadlocks when descents run on every core.
    """
    size = len(precision)
    prior = jnp.sqrt(precision)
    vectors = jnp.concatenate([jacobian, jnp.eye(size)[..., None] * prior], axis=1)

    def orthogonalize(index: Array, vectors: Array) -> Array:
        unit = vectors[index] / jnp.linalg.norm(vectors[index], axis=0)
        overlap = (vectors * unit).sum(axis=1) * (jnp.arange(size) > index)[:, None]
        return (vectors - overlap[:, None] * unit).at[index].set(unit)

    return jax.lax.fori_loop(0, size, orthogonalize, vectors)[:, -size:] / prior

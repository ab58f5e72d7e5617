"""Dictionary discrimination: objectives that make a dictionary's entries unlike each other."""

import dataclasses
import math

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from autoprotocol.design.objective import Objective, Tissues
from autoprotocol.forward.draws import Parameters, draw
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule


class _Discrimination(Objective):
    """The targets vary between entries, and all else stays in the middle of its range."""

    needs_targets = True

    def draw(self, model: Model, key: Array, count: int) -> Parameters:
        values = draw(model, key, count)
        return {name: values[name] for name in model.prior.axes_of(model.estimate)}

    def reported(self, loss: float) -> float:
        return math.exp(loss)


@dataclasses.dataclass(frozen=True)
class DotProduct(_Discrimination):
    """The log of 1 / mean(1 - cos²) between entries, which has the optimum of ‖I - DᵀD‖."""

    def loss(self, schedule: Schedule, tissues: Tissues) -> Float[Array, ""]:
        return jnp.log(sharpened_dot_product(tissues.simulate(schedule)))


@dataclasses.dataclass(frozen=True)
class Euclidean(_Discrimination):
    """The log of 1 / (RMS distance between two entries), with signals relative to M0."""

    def loss(self, schedule: Schedule, tissues: Tissues) -> Float[Array, ""]:
        return jnp.log(euclidean(tissues.simulate(schedule)))


def dot_product(dictionary: Float[Array, "entry image"]) -> Float[Array, ""]:
    """‖I - DᵀD‖ / N in the Frobenius norm, for N entries scaled to unit norm."""
    return jnp.sqrt(1 - 1 / len(dictionary) - 1 / sharpened_dot_product(dictionary))


def sharpened_dot_product(dictionary: Float[Array, "entry image"]) -> Float[Array, ""]:
    """1 / mean(1 - cos²) between entries.

    Fingerprints are nearly parallel, so to keep float32's digits each is split into its components
    along and across their mean.
    """
    unit = dictionary / jnp.linalg.norm(dictionary, axis=1, keepdims=True)
    mean = unit.mean(axis=0) / jnp.linalg.norm(unit.mean(axis=0))
    along = (unit * mean).sum(axis=1, keepdims=True)
    across = unit - along * mean
    gram = jnp.matmul(across.T, across, precision="highest")
    trace = (across**2).sum()
    mixed = ((along * across).sum(axis=0) ** 2).sum()
    squared_sines = trace * (2 * (along**2).sum() + trace) - 2 * mixed - (gram**2).sum()
    return len(unit) ** 2 / (squared_sines + 1e-12)


def euclidean(dictionary: Float[Array, "entry image"]) -> Float[Array, ""]:
    """1 / (RMS distance between two entries)."""
    return (2 * dictionary.var(axis=0).sum()) ** -0.5

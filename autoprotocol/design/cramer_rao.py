"""The default objective: the Cramér-Rao bound of the targets."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.design.bound import cramer_rao_bound
from autoprotocol.design.objective import Objective, Tissues
from autoprotocol.errors import InputError
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule


@dataclasses.dataclass(frozen=True)
class CramerRao(Objective):
    """The weighted mean of log(RMSE / range) over the targets, by the Bayesian Cramér-Rao bound.

    The logarithm keeps one target from drowning the others. A design's history shows the
    exponential of the loss, which is the geometric mean of the relative errors.

    Attributes:
        weights: How many times each target's log error counts. An omitted target counts once.
    """

    weights: Mapping[str, float] | None = dataclasses.field(default=None, kw_only=True)

    needs_targets = True

    def loss(self, schedule: Schedule, tissues: Tissues) -> Float[Array, ""]:
        bound, shares = self.statistics(schedule, tissues)
        return (jnp.log(bound) * shares).sum()

    def statistics(self, schedule: Schedule, tissues: Tissues) -> tuple[Array, Array]:
        """Each target's bound on RMSE / range, and its share of the loss."""
        bound = cramer_rao_bound(tissues.model, schedule, dict(tissues), tissues.solver)
        return bound, jnp.asarray(target_shares(tissues.model, self.weights or {}))

    def validation_loss(self, statistics: Sequence[tuple[Array, Array]]) -> float:
        bounds, shares = zip(*statistics)
        variances = np.square(bounds).mean(axis=0)
        return float(np.log(variances) @ np.asarray(shares[0], float) / 2)

    def reported(self, loss: float) -> float:
        return math.exp(loss)

    def weighted(self, weights: Mapping[str, float]) -> Self:
        if self.weights is not None:
            return self
        kept = {name: x for name, x in weights.items() if name in (self.targets or weights)}
        return dataclasses.replace(self, weights=kept)


def target_shares(model: Model, weights: Mapping[str, float]) -> Float[np.ndarray, " target"]:
    """Normalize the weights of the model's targets to a sum of 1. An omitted weight is 1."""
    for name, weight in weights.items():
        if name not in model.estimate:
            raise InputError(
                f"{name!r} has a weight, but is no target. Use one of {', '.join(model.estimate)}."
            )
        if not 0 < weight < math.inf:
            raise InputError(f"the weight of {name} is {weight:g}. Give a positive number.")
    values = np.array([weights.get(name, 1.0) for name in model.estimate], float)
    return values / values.sum()

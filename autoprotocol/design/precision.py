"""What the Cramér-Rao bound says about a schedule: errors, look-alikes, and what would help."""

import itertools
from typing import NamedTuple

import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.design.bound import information
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model
from autoprotocol.runtime import compiler
from autoprotocol.schedule.record import Schedule

_TISSUES = 1024
_IMPRECISE = 0.1  # of the error of a guess
_ENTANGLED = 1.5  # times the error that is left if the other were known


class Confusion(NamedTuple):
    """Knowing `other` would divide the error of `parameter` by `factor`."""

    parameter: str
    other: str
    correlation: float
    factor: float


class Precision(NamedTuple):
    """The result of `precision`."""

    nrmse: dict[str, float]
    """Each target's least RMSE, divided by its range's width."""
    confusions: list[Confusion]
    """The worst first."""
    gains: dict[str, float]
    """By how much an exact map of each nuisance, or `m0`, would divide the errors. Best first."""


def precision(model: Model, schedule: Schedule, key: Array) -> Precision:
    """Evaluate the bound with the numerical solver, on tissues that are drawn with this key."""
    covariance = _posterior_covariance(model, schedule, key)
    variance = np.einsum("vaa->va", covariance) + 1e-30
    correlation = covariance / np.sqrt(variance[:, :, None] * variance[:, None, :])
    errors = np.sqrt(variance.mean(axis=0))
    # Entry (a, b) is by how much knowing b divides the error of a.
    conditional = (variance[:, :, None] * (1 - correlation**2)).mean(axis=0)
    factors = errors[:, None] / np.sqrt(conditional.clip(1e-30))

    names = [*model.estimate, *model.nuisances, "m0"][: len(errors)]
    count = len(model.estimate)
    guesses = [model.priors[name].spread / model.priors[name].width for name in model.estimate]
    unknowns = [set(model.prior.axes_of([name])) & set(model.unknowns) for name in names]

    def is_same_unknown(a: int, b: int) -> bool:
        """As a rate is with the pH that alone decides it."""
        return a == b or (len(unknowns[a]) == 1 and unknowns[a] == unknowns[b])

    confusions = [
        Confusion(names[a], names[b], float(np.median(correlation[:, a, b])), float(factors[a, b]))
        for a, b in itertools.product(range(count), range(len(names)))
        if not is_same_unknown(a, b)
        and factors[a, b] > _ENTANGLED
        and errors[a] > _IMPRECISE * guesses[a]
    ]
    gains = {
        names[b]: float(np.exp(np.log(factors[:count, b]).mean()))
        for b in range(count, len(names))
        if not any(is_same_unknown(a, b) for a in range(count))
    }
    return Precision(
        # Linearized over a whole range, a convex target can seem worse than a guess.
        dict(zip(model.estimate, np.minimum(errors[:count], guesses).tolist())),
        sorted(confusions, key=lambda confusion: -confusion.factor),
        dict(sorted(gains.items(), key=lambda item: -item[1])),
    )


def _posterior_covariance(
    model: Model, schedule: Schedule, key: Array
) -> Float[np.ndarray, "voxel quantity quantity"]:
    """Of the targets, the nuisances and an unknown M0."""
    compiled = compiler.jit(information, static_argnums=(0, 3), one_thread=False)
    fisher = compiled(model, schedule, draw(model, key, _TISSUES), "numerical")
    jacobian = np.asarray(fisher.jacobian, float)
    size = len(jacobian)
    matrix = np.einsum("aiv,biv->vab", jacobian, jacobian)
    matrix += np.eye(size) * np.asarray(fisher.precision).T[:, None]
    first_nuisance = len(model.unknowns) - len(model.nuisances)
    count = len(fisher.targets)
    rows = np.zeros((_TISSUES, count + size - first_nuisance, size))
    for index, gradient in enumerate(fisher.targets):
        for axis, derivative in gradient.items():
            rows[:, index, axis] = derivative
    rows[:, count:] = np.eye(size)[first_nuisance:]
    return rows @ np.linalg.solve(matrix, rows.mT)

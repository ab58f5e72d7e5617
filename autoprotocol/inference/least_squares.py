"""Levenberg-Marquardt in the unit box, for a batch of independent problems.

Each minimizes w·|r(x)|² + (x - m)ᵀΛ(x - m). The loop runs in NumPy, so that finished problems drop
out, the algebra is in float64, and nothing but the residuals needs compiling.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

_ITERATIONS = 40
_STIFF = 1e18
_TOLERANCE = 1e-2  # of the cost: a tenth of a standard deviation, squared
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 10.0, 0.1, 1e9


class Gaussian(NamedTuple):
    mean: np.ndarray
    """(problem, unknown)."""
    precision: np.ndarray
    """(problem, unknown, unknown)."""

    def of(self, which: np.ndarray) -> "Gaussian":
        return Gaussian(self.mean[which], self.precision[which])

    def distance2(self, points: np.ndarray) -> np.ndarray:
        return (np.matvec(self.precision, points - self.mean) * (points - self.mean)).sum(axis=-1)

    @property
    def variance(self) -> np.ndarray:
        return np.diagonal(np.linalg.inv(self.precision), axis1=-2, axis2=-1)


class Local(NamedTuple):
    """JᵀJ, Jᵀr and rᵀr at some points."""

    points: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray
    misfit: np.ndarray

    def of(self, which: np.ndarray) -> "Local":
        return Local(*(x[which] for x in self))

    def weighted(self, weights: np.ndarray) -> "Local":
        w = weights[:, None]
        return Local(
            self.points, w[..., None] * self.curvature, w * self.slope, weights * self.misfit
        )

    def posterior(self, prior: Gaussian, damping: np.ndarray | float = 0.0) -> Gaussian:
        """Of the linearized problem. An unknown that would leave the box is held at its wall."""
        x, precision, slope = self.points, self.curvature + prior.precision, self.total_slope(prior)
        is_held = ((x <= 0) & (slope > 0)) | ((x >= 1) & (slope < 0))
        mean, pending = x.copy(), np.arange(len(x))
        damping = np.broadcast_to(np.reshape(damping, (-1, 1)), x.shape)
        while pending.size:
            walls = _STIFF * is_held[pending]
            matrices = precision[pending] + (damping[pending] + walls)[..., None] * np.eye(
                x.shape[1]
            )
            found = x[pending] - _solve(matrices, slope[pending] + walls * (x - mean)[pending])
            # Only the first wall on the way: holding that unknown may bring the others back.
            beyond = np.abs(found - np.clip(found, 0, 1)) / (np.abs(found - x[pending]) + 1e-30)
            beyond[is_held[pending]] = 0
            mean[pending] = np.where(is_held[pending], mean[pending], np.clip(found, 0, 1))
            is_out = beyond.max(axis=1) > 0
            pending = pending[is_out]
            is_held[pending, beyond[is_out].argmax(axis=1)] = True
        return Gaussian(mean, precision)

    def unbounded(self, prior: Gaussian) -> np.ndarray:
        """The linearized problem's optimum without the box."""
        return self.points - _solve(self.curvature + prior.precision, self.total_slope(prior))

    def total_slope(self, prior: Gaussian) -> np.ndarray:
        return self.slope + np.matvec(prior.precision, self.points - prior.mean)

    def determined(self, prior: Gaussian) -> np.ndarray:
        """How many unknowns the data decide, and not the prior: tr((JᵀJ + Λ)⁻¹ JᵀJ)."""
        return np.linalg.trace(np.linalg.solve(self.curvature + prior.precision, self.curvature))


Linearize: TypeAlias = Callable[[np.ndarray, np.ndarray], Local]
"""From points, and the indices of the problems that they belong to."""


def by_differences(
    residuals: Callable[[np.ndarray, np.ndarray], np.ndarray], step: float
) -> Linearize:
    """`residuals` takes (trial, problem, unknown) and gives (trial, problem, observation)."""

    def linearize(points: np.ndarray, which: np.ndarray) -> Local:
        steps = np.where(points > 0.5, -step, step)  # so that no trial leaves the box
        size = points.shape[1]
        found = residuals(points + np.eye(size + 1, size)[:, None] * steps, which).astype(float)
        found[:-1] -= found[-1]
        scales = np.column_stack([steps, np.ones(len(points))])
        products = found.swapaxes(0, 1) @ np.moveaxis(found, 0, -1)
        products /= scales[:, None] * scales[..., None]
        return Local(
            points.copy(), products[:, :-1, :-1], products[:, :-1, -1], products[:, -1, -1]
        )

    return linearize


def levenberg_marquardt(
    linearize: Linearize,
    start: np.ndarray,
    prior: Gaussian,
    reweigh: Callable[[Local, Gaussian, np.ndarray], np.ndarray] | None = None,
    iterations: int = _ITERATIONS,
) -> tuple[Local, np.ndarray]:
    """The optima, and the weights w. Those are 1 unless `reweigh` updates them before each step."""
    active = np.arange(len(start))
    best = linearize(np.clip(start, 0, 1).astype(float), active)
    weights, damping = np.ones(len(start)), np.full(len(start), _FIRST_DAMPING)
    is_held_back = np.zeros(len(start), bool)  # by damping that good steps are still lowering
    for _ in range(iterations):
        here, own, before = best.of(active), prior.of(active), weights[active]
        if reweigh:
            weights[active] = reweigh(here, own, before)
        here = here.weighted(weights[active])
        step = here.posterior(own, damping[active])
        promised = step.distance2(here.points)
        is_open = (promised > _TOLERANCE) | (np.abs(weights[active] / before - 1) > _TOLERANCE)
        is_open = (is_open | is_held_back[active]) & (damping[active] < _MOST_DAMPING)
        if not is_open.any():
            break
        active, here, own = active[is_open], here.of(is_open), own.of(is_open)
        trial = linearize(step.mean[is_open], active)
        cost = weights[active] * trial.misfit + own.distance2(trial.points)
        kept_part = (here.misfit + own.distance2(here.points) - cost) / (promised[is_open] + 1e-12)
        is_better = kept_part > 0
        for kept, new in zip(best, trial):
            kept[active[is_better]] = new[is_better]
        factors = np.select([kept_part > 0.6, kept_part > 0.25, is_better], [0.2, 1, 4], 10)
        damping[active] = np.maximum(damping[active] * factors, _LEAST_DAMPING)
        is_held_back[active] = (factors < 1) & (damping[active] > _FIRST_DAMPING)
    return best, weights


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]

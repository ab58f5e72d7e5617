"""Levenberg-Marquardt in the unit box, for a batch of independent problems.

Each minimizes w·|r(x)|² + (x - m)ᵀΛ(x - m). The loop runs in NumPy, so that converged problems drop
out, the algebra is in float64, and only the residuals need compiling.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

type Points = Float[np.ndarray, "problem unknown"]
type Matrices = Float[np.ndarray, "problem unknown unknown"]
type Scalars = Float[np.ndarray, " problem"]
type Indices = Int[np.ndarray, " problem"]

_ITERATIONS = 40
_ACTIVE_BOUND_PENALTY = 1e18
_TOLERANCE = 1e-2  # of the cost: a tenth of a standard deviation, squared
_FINE_TOLERANCE = 1e-3  # it carries a fit past a saddle, but float32 residuals may not resolve it
_INITIAL_DAMPING = 10.0
_MIN_DAMPING = 0.1


class Gaussian(NamedTuple):
    """A multivariate normal distribution for each problem."""

    mean: Points
    """In the unit box."""
    precision: Matrices
    """The inverse of the covariance."""

    def select(self, which: np.ndarray) -> Gaussian:
        """Keep the problems that an index array or a mask picks.

        Args:
            which: The indices or the mask.
        """
        return Gaussian(self.mean[which], self.precision[which])

    def mahalanobis2(self, x: Points) -> Scalars:
        """The squared Mahalanobis distance of `x` from the mean.

        Args:
            x: One point for each problem.
        """
        return (np.matvec(self.precision, x - self.mean) * (x - self.mean)).sum(axis=-1)

    @property
    def variance(self) -> Points:
        return np.diagonal(np.linalg.inv(self.precision), axis1=-2, axis2=-1)


class Linearization(NamedTuple):
    """The Gauss-Newton model of each problem at `x`: JᵀJ, Jᵀr and rᵀr."""

    x: Points
    hessian: Matrices
    gradient: Points
    chi2: Scalars

    def select(self, which: np.ndarray) -> Linearization:
        """Keep the problems that an index array or a mask picks."""
        return Linearization(*(field[which] for field in self))

    def weighted(self, weights: Scalars) -> Linearization:
        """Multiply each problem's squared residuals by its weight."""
        return Linearization(
            self.x,
            weights[:, None, None] * self.hessian,
            weights[:, None] * self.gradient,
            weights * self.chi2,
        )

    def posterior(self, prior: Gaussian, damping: Scalars | float = 0.0) -> Gaussian:
        """Solve the linearized problem in the box, by an active-set method.

        Args:
            prior: Of each problem.
            damping: Levenberg's λ. It shortens the step, and is not part of the precision.

        Returns:
            The constrained optimum, with the precision JᵀJ + Λ.
        """
        x = self.x
        precision = self.hessian + prior.precision
        gradient = self.posterior_gradient(prior)
        is_active = ((x <= 0) & (gradient > 0)) | ((x >= 1) & (gradient < 0))
        mean = x.copy()
        pending = np.arange(len(x))
        damping = np.broadcast_to(np.reshape(damping, (-1, 1)), x.shape)
        while pending.size:
            penalty = _ACTIVE_BOUND_PENALTY * is_active[pending]
            diagonal = (damping[pending] + penalty)[..., None] * np.eye(x.shape[1])
            optimum = x[pending] - _solve(
                precision[pending] + diagonal, gradient[pending] + penalty * (x - mean)[pending]
            )
            clipped = np.clip(optimum, 0, 1)
            # Activate only the first bound on the way, since that may bring the others back.
            overshoot = np.abs(optimum - clipped) / (np.abs(optimum - x[pending]) + 1e-30)
            overshoot[is_active[pending]] = 0
            mean[pending] = np.where(is_active[pending], mean[pending], clipped)
            is_outside = overshoot.max(axis=1) > 0
            pending = pending[is_outside]
            is_active[pending, overshoot[is_outside].argmax(axis=1)] = True
        return Gaussian(mean, precision)

    def unconstrained_optimum(self, prior: Gaussian) -> Points:
        """The linearized problem's optimum without the box."""
        return self.x - _solve(self.hessian + prior.precision, self.posterior_gradient(prior))

    def posterior_gradient(self, prior: Gaussian) -> Points:
        """The gradient of the negative log posterior at `x`."""
        return self.gradient + np.matvec(prior.precision, self.x - prior.mean)

    def effective_dof(self, prior: Gaussian) -> Scalars:
        """How many unknowns the data determine, and not the prior: tr((JᵀJ + Λ)⁻¹ JᵀJ)."""
        return np.linalg.trace(np.linalg.solve(self.hessian + prior.precision, self.hessian))


type Linearize = Callable[[Points, Indices], Linearization]
"""From points, and the indices of the problems that they belong to."""


type Residuals = Callable[[np.ndarray, Indices], np.ndarray]


def differences(
    residuals: Residuals, step: float, x: Points, which: Indices
) -> tuple[Float[np.ndarray, "unknown+1 problem observation"], Points]:
    """The residuals' change for a step in each unknown and then their value; and those steps."""
    steps = np.where(x > 0.5, -step, step)
    size = x.shape[1]
    rows = residuals(x + np.eye(size + 1, size)[:, None] * steps, which).astype(float)
    rows[:-1] -= rows[-1]
    return rows, steps


def by_differences(residuals: Residuals, step: float) -> Linearize:
    """Linearize by one-sided finite differences, which step towards the middle of the box.

    Args:
        residuals: From points (trial, problem, unknown) and the problems' indices, to residuals
            (trial, problem, observation) in units of their standard deviation.
        step: In units of the box's side.
    """

    def linearize(x: Points, which: Indices) -> Linearization:
        rows, steps = differences(residuals, step, x, which)
        scales = np.column_stack([steps, np.ones(len(x))])
        gram = rows.swapaxes(0, 1) @ np.moveaxis(rows, 0, -1)
        gram /= scales[:, None] * scales[..., None]
        return Linearization(x.copy(), gram[:, :-1, :-1], gram[:, :-1, -1], gram[:, -1, -1])

    return linearize


def levenberg_marquardt(
    linearize: Linearize,
    start: Points,
    prior: Gaussian,
    reweight: Callable[[Linearization, Gaussian, Scalars], Scalars] | None = None,
    iterations: int = _ITERATIONS,
) -> tuple[Linearization, Scalars]:
    """Minimize each problem's cost within the unit box.

    Args:
        linearize: The problems' residuals.
        start: It is clipped to the box.
        prior: The m and Λ of each problem.
        reweight: Gives new weights w before each step. Without it they are 1.
        iterations: The most steps that any problem takes.

    Returns:
        The unweighted linearization at the optima, and the weights.
    """
    active = np.arange(len(start))
    best = linearize(np.clip(start, 0, 1).astype(float), active)
    weights = np.ones(len(start))
    damping = np.full(len(start), _INITIAL_DAMPING)
    tolerance = np.full(len(start), _TOLERANCE)
    for _ in range(iterations):
        current = best.select(active)
        active_prior = prior.select(active)
        old_weights = weights[active]
        if reweight:
            weights[active] = reweight(current, active_prior, old_weights)
        current = current.weighted(weights[active])
        # A damped step is short even where much is left to gain, so it cannot show convergence.
        full_step = current.posterior(active_prior, _MIN_DAMPING)
        is_open = full_step.mahalanobis2(current.x) > tolerance[active]
        is_open |= np.abs(weights[active] / old_weights - 1) > _TOLERANCE
        if not is_open.any():
            break
        active = active[is_open]
        current = current.select(is_open)
        active_prior = active_prior.select(is_open)
        step = current.posterior(active_prior, damping[active])
        trial = linearize(step.mean, active)
        old_cost = current.chi2 + active_prior.mahalanobis2(current.x)
        new_cost = weights[active] * trial.chi2 + active_prior.mahalanobis2(trial.x)
        predicted_reduction = step.mahalanobis2(current.x)
        gain_ratio = (old_cost - new_cost) / (predicted_reduction + 1e-12)
        is_better = gain_ratio > 0
        for kept, new in zip(best, trial):
            kept[active[is_better]] = new[is_better]
        factors = np.select([gain_ratio > 0.6, gain_ratio > 0.25, is_better], [0.2, 1, 4], 10)
        damping[active] = np.maximum(damping[active] * factors, _MIN_DAMPING)
        tolerance[active] = np.where(factors < 1, _FINE_TOLERANCE, _TOLERANCE)
        is_stalled = ~is_better & (predicted_reduction < _TOLERANCE)  # even a short step fails
        tolerance[active[is_stalled]] = np.inf
    return best, weights


def _solve(matrices: Matrices, vectors: Points) -> Points:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]

"""The error that a linearized posterior leaves out where the true one is a curved ridge.

Along a wide axis of the posterior, the residuals have a second-order term q. A fit absorbs it by
moving Kq off the axis, where K = ΣJᵀ is its gain. The mean of (Kq)(Kq)ᵀ adds to the covariance, as
in a second-order Kalman filter, and three-point Gauss-Hermite quadrature gives that mean.
"""

import numpy as np

from autoprotocol.inference.least_squares import (
    Matrices,
    Points,
    Residuals,
    Scalars,
    differences,
)

_AXES = 3  # the term grows as the square of an axis's length, so the narrow ones add nothing
_NODE = np.sqrt(3)
_NODE_WEIGHT = 1 / 6
_LONGEST_SHIFT = 0.5  # an axis then adds at most the variance of the whole box


def curvature_covariance(
    residuals: Residuals, step: float, x: Points, covariance: Matrices, weights: Scalars | float = 1
) -> Matrices:
    """What to add to the covariance of each problem's linearized posterior.

    Args:
        residuals: The problems' residuals, as `by_differences` takes them.
        step: Of the finite differences.
        x: The points of the linearization, in the unit box.
        covariance: Of the linearized posterior.
        weights: What the fit multiplied each problem's squared residuals by.
    """
    which = np.arange(len(x))
    rows, steps = differences(residuals, step, x, which)
    jacobian = np.moveaxis(rows[:-1], 0, -1) / steps[:, None]
    variances, axes = np.linalg.eigh(covariance)
    nodes = np.moveaxis(_NODE * axes * np.sqrt(np.abs(variances))[:, None], -1, 0)[-_AXES:]
    points = np.clip(x + np.concatenate([nodes, -nodes]), 0, 1)
    second_order = residuals(points, which) - rows[-1] - np.matvec(jacobian, points - x)
    shifts = np.reshape(weights, (-1, 1)) * np.matvec(covariance, np.vecmat(second_order, jacobian))
    shifts = np.clip(shifts, -_LONGEST_SHIFT, _LONGEST_SHIFT)
    return _NODE_WEIGHT * np.einsum("npi,npj->pij", shifts, shifts)

"""Each voxel fitted through the forward model."""

from collections.abc import Mapping

import numpy as np

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.inference.least_squares import levenberg_marquardt
from autoprotocol.inference.variational import NOISE_SHAPE, variational_bayes


def least_squares(
    likelihood: Likelihood, voxels: Voxels, start: Mapping[str, np.ndarray]
) -> Estimate:
    """Fit by bounded Levenberg-Marquardt.

    Independent ranges only bound the fit. A known map with an error counts as one more measurement,
    and the covariance of a table or a mixture as a penalty.

    Args:
        likelihood: The forward model.
        voxels: What to fit.
        start: A first value of each of `model.unknowns`, of shape (voxel,).
    """
    problem = Problem(likelihood, voxels)
    fit, _ = levenberg_marquardt(
        problem.linearize, problem.box.points(start), problem.prior("none")
    )
    return problem.estimate(fit)


def bayes(
    likelihood: Likelihood,
    voxels: Voxels,
    start: Mapping[str, np.ndarray],
    infers_noise: bool = True,
) -> Estimate:
    """Fit by variational Bayes. The first arguments are those of `least_squares`.

    Args:
        infers_noise: Whether each voxel's noise is inferred, or held at `voxels.noise`.

    Returns:
        With the extras `noise` and `free_energy`, both for signals that are divided by M0.
    """
    problem = Problem(likelihood, voxels)
    posterior = variational_bayes(
        problem.linearize,
        problem.box.points(start),
        problem.prior(),
        problem.observations,
        NOISE_SHAPE if infers_noise else 1e6,
    )
    free_energy = posterior.free_energy - likelihood.observations(voxels) * np.log(voxels.noise)
    extras = {"noise": posterior.noise * voxels.noise, "free_energy": free_energy}
    return problem.estimate(posterior.linearization, extras, posterior.noise**-2)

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
    """The ranges only bound it. A known map with an error counts as one more measurement."""
    problem = Problem(likelihood, voxels)
    prior = problem.prior("none")
    return problem.estimate(
        levenberg_marquardt(problem.linearize, problem.box.points(start), prior)[0]
    )


def bayes(
    likelihood: Likelihood,
    voxels: Voxels,
    start: Mapping[str, np.ndarray],
    infers_noise: bool = True,
) -> Estimate:
    """With each voxel's own noise over M0, and the free energy of its signals over M0."""
    problem, count = Problem(likelihood, voxels), likelihood.observations(voxels)
    found = variational_bayes(
        problem.linearize,
        problem.box.points(start),
        problem.prior(),
        count,
        NOISE_SHAPE if infers_noise else 1e6,
    )
    free_energy = found.free_energy - count * np.log(voxels.noise)
    return problem.estimate(
        found.linearization, {"noise": found.noise * voxels.noise, "free_energy": free_energy}
    )

"""A scan's noise, estimated from its own voxels."""

import math

import numpy as np
from jaxtyping import Float
from scipy.special import chdtri

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.network import Network, predict
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.regressor import NOISE_REACH
from autoprotocol.estimators.scan import Noise, Scan
from autoprotocol.inference.least_squares import levenberg_marquardt

_TOTAL_DOF = 3000  # in all the fitted voxels together, for an error of about 1%
_PRIOR_DOF = 4  # what the scenario's level is worth
_ROUNDS = 2
_ITERATIONS = 3
_OUTLIER_PROBABILITY = 1e-3
_MIN_DEVIANCE_DROP = 20.0  # that shows the noise to follow the brightness
_PCA_VOXELS = 4096


def measure_noise(scan: Scan, network: Network, likelihood: Likelihood) -> Noise:
    """Estimate the noise from the fit residuals in a sample of voxels.

    A wrong model leaves residuals too. They are alike in many voxels, so the images' weak principal
    components give an upper bound that does not include them.
    """
    model = likelihood.model
    images = scan.series.signals.shape[1]
    count = math.ceil(_TOTAL_DOF / max(images - len(model.varying), 2))
    voxels, m0 = scan.take(scan.sample(count))
    noise = scan.noise._replace(m0=float(np.median(m0)))
    points = None
    for _ in range(_ROUNDS):
        voxels = voxels._replace(noise=noise.at(m0))
        problem = Problem(likelihood, voxels)
        if points is None:
            points = problem.box.points(predict(network, voxels).value)
        prior = problem.prior()
        fit, _ = levenberg_marquardt(problem.linearize, points, prior, iterations=_ITERATIONS)
        points = fit.x
        dof = np.maximum(problem.observations - fit.effective_dof(prior), 1e-2)
        squares = fit.chi2 * (voxels.noise / model.noise) ** 2

        relative, thermal = (_pooled(squares, dof, (noise.m0 / m0) ** x) for x in (0, 2))
        is_relative = relative[1] < thermal[1] - _MIN_DEVIANCE_DROP
        ratio, _ = relative if is_relative else thermal
        noise = Noise(model.noise * ratio, noise.m0, int(not is_relative))
        level = min(noise.level, _weak_components(scan._replace(noise=noise)))
        noise = noise._replace(level=max(level, model.noise / NOISE_REACH))
    return noise


def _pooled(
    squares: Float[np.ndarray, " voxel"],
    dof: Float[np.ndarray, " voxel"],
    pattern: Float[np.ndarray, " voxel"],
) -> tuple[float, float]:
    """The level for sums of squares that are χ² × level² × pattern, and -2 log-likelihood."""
    scaled = squares / pattern
    largest = np.median(scaled / chdtri(dof, 0.5)) * chdtri(dof, _OUTLIER_PROBABILITY)
    is_inlier = scaled <= largest
    variance = (scaled[is_inlier].sum() + _PRIOR_DOF) / (dof[is_inlier].sum() + _PRIOR_DOF)
    deviance = dof * np.log(variance * pattern) + np.minimum(scaled, largest) / variance
    return math.sqrt(variance), float(deviance.sum())


def _weak_components(scan: Scan) -> float:
    """An upper bound on the level, which needs no model."""
    voxels, _ = scan.take(scan.sample(_PCA_VOXELS))
    rows = (voxels.signals / voxels.noise[:, None]).astype(float)
    count, images = rows.shape
    if count < 4 * images or images < 4:
        return math.inf
    # Images that were divided by one of them have a component with no noise, so not the weakest.
    weak = np.linalg.eigvalsh(rows.T @ rows / count)[max(images // 8, 1)]
    # Marchenko and Pastur's lower edge, with room for interpolated images, whose noise repeats.
    smallest_of_noise = 1 - math.sqrt(2 * images / count)
    return scan.noise.level * math.sqrt(max(weak, 0)) / smallest_of_noise

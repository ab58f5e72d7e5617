"""A scan's noise, measured from its own voxels."""

import math

import numpy as np
from scipy.special import chdtri

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.network import Network, predict
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.regressor import NOISE_REACH
from autoprotocol.estimators.scan import Noise, Scan
from autoprotocol.inference.least_squares import levenberg_marquardt

_FREEDOM = 3000  # in all the fitted voxels together, for an error of about 1%
_PRIOR_FREEDOM = 4  # what the scenario's level is worth
_ROUNDS, _ITERATIONS = 2, 3
_OUTLIER = 1e-3
_EVIDENCE = 20.0  # twice the log-likelihood ratio that shows the noise to follow the brightness
_MANY = 4096


def measure_noise(scan: Scan, network: Network, likelihood: Likelihood) -> Noise:
    """From what fits leave over, unless the images' weak principal components hold even less.

    A wrong model also leaves something over, but alike in many voxels, so it cannot pass for noise.
    """
    model, images = likelihood.model, scan.series.signals.shape[1]
    count = math.ceil(_FREEDOM / max(images - len(model.varying), 2))
    voxels, m0 = scan.take(scan.sample(count))
    noise, points = scan.noise._replace(m0=float(np.median(m0))), None
    for _ in range(_ROUNDS):
        voxels = voxels._replace(noise=noise.at(m0))
        problem = Problem(likelihood, voxels)
        if points is None:
            points = problem.box.points(predict(network, voxels).value)
        prior = problem.prior()
        local, _ = levenberg_marquardt(problem.linearize, points, prior, iterations=_ITERATIONS)
        freedom = np.maximum(problem.observations - local.effective_dof(prior), 1e-2)
        squares, points = local.chi2 * (voxels.noise / model.noise) ** 2, local.x

        even, thermal = (_pooled(squares, freedom, (noise.m0 / m0) ** x) for x in (0, 2))
        is_even = even[1] < thermal[1] - _EVIDENCE
        noise = Noise(model.noise * (even if is_even else thermal)[0], noise.m0, int(not is_even))
        level = min(noise.level, _weak_components(scan._replace(noise=noise)))
        noise = noise._replace(level=max(level, model.noise / NOISE_REACH))
    return noise


def _pooled(squares: np.ndarray, freedom: np.ndarray, pattern: np.ndarray) -> tuple[float, float]:
    """The level for sums of squares that are χ² × level² × pattern, and -2 log-likelihood."""
    scaled = squares / pattern
    largest = np.median(scaled / chdtri(freedom, 0.5)) * chdtri(freedom, _OUTLIER)
    kept = scaled <= largest
    variance = (scaled[kept].sum() + _PRIOR_FREEDOM) / (freedom[kept].sum() + _PRIOR_FREEDOM)
    cost = freedom * np.log(variance * pattern) + np.minimum(scaled, largest) / variance
    return math.sqrt(variance), float(cost.sum())


def _weak_components(scan: Scan) -> float:
    """An upper bound on the level, which needs no model."""
    voxels, _ = scan.take(scan.sample(_MANY))
    rows = (voxels.signals / voxels.noise[:, None]).astype(float)
    count, images = rows.shape
    if count < 4 * images or images < 4:
        return math.inf
    # Images that were divided by one of them have a component with no noise, so not the weakest.
    weak = np.linalg.eigvalsh(rows.T @ rows / count)[max(images // 8, 1)]
    # Marchenko and Pastur's lower edge, with room for interpolated images, whose noise repeats.
    smallest_of_noise = 1 - math.sqrt(2 * images / count)
    return scan.noise.level * math.sqrt(max(weak, 0)) / smallest_of_noise

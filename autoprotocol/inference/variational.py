"""Variational Bayes for a nonlinear model (Chappell et al. 2009).

The posterior is a Gaussian over the unknowns, about which the model is linearized, times a gamma
distribution over the noise's precision φ. The two are updated in turn.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from autoprotocol.inference.least_squares import Gaussian, Linearize, Local, levenberg_marquardt

NOISE_SHAPE = 4.0
"""Of φ's prior, whose mean is 1. It is worth twice this many observations."""


class Posterior(NamedTuple):
    local: Local
    """At the mean, in units of the inferred noise."""
    noise: np.ndarray
    """In the residuals' unit."""
    free_energy: np.ndarray
    """A lower bound on the log evidence, where the model is linear."""


def variational_bayes(
    linearize: Linearize,
    start: np.ndarray,
    prior: Gaussian,
    observations: int,
    noise_shape: float = NOISE_SHAPE,
) -> Posterior:
    shape = noise_shape + observations / 2

    def expected_misfit(local: Local, prior: Gaussian, phi: np.ndarray) -> np.ndarray:
        return local.misfit + local.weighted(phi).determined(prior) / phi

    def reweigh(local: Local, prior: Gaussian, phi: np.ndarray) -> np.ndarray:
        return shape / (noise_shape + expected_misfit(local, prior, phi) / 2)

    local, phi = levenberg_marquardt(linearize, start, prior, reweigh)
    weighted, rate = local.weighted(phi), shape / phi
    log_phi = digamma(shape) - np.log(rate)
    fit = observations * (log_phi - np.log(2 * np.pi)) - phi * expected_misfit(local, prior, phi)
    narrowing = np.linalg.slogdet(weighted.curvature + prior.precision).logabsdet
    narrowing -= np.linalg.slogdet(prior.precision).logabsdet
    unknowns_cost = prior.distance2(local.points) - weighted.determined(prior) + narrowing
    noise_cost = (
        (shape - noise_shape) * digamma(shape)
        - gammaln(shape)
        + gammaln(noise_shape)
        + noise_shape * np.log(rate / noise_shape)
        + shape * (noise_shape / rate - 1)
    )
    return Posterior(weighted, phi**-0.5, (fit - unknowns_cost) / 2 - noise_cost)

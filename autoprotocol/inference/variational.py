"""Variational Bayes for a nonlinear model (Chappell et al. 2009).

The posterior is a Gaussian over the unknowns, about which the model is linearized, times a gamma
distribution over the noise's precision φ. The two are updated in turn.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from autoprotocol.inference.least_squares import (
    Gaussian,
    Linearization,
    Linearize,
    Points,
    Scalars,
    levenberg_marquardt,
)

NOISE_SHAPE = 4.0
"""The shape of φ's gamma prior, whose mean is 1. It is worth twice this many observations."""


class Posterior(NamedTuple):
    """The result of `variational_bayes`."""

    linearization: Linearization
    """At the mean, in units of the inferred noise."""
    noise: Scalars
    """The noise's standard deviation, in the residuals' unit."""
    free_energy: Scalars
    """A lower bound on the log evidence, where the model is linear."""


def variational_bayes(
    linearize: Linearize,
    start: Points,
    prior: Gaussian,
    observations: int,
    noise_shape: float = NOISE_SHAPE,
) -> Posterior:
    """Infer each problem's unknowns and its noise.

    Args:
        linearize: The problems' residuals, in units of the expected noise.
        start: In the unit box.
        prior: Of the unknowns.
        observations: The number of independent residuals in each problem.
        noise_shape: The shape of φ's prior. A very large one holds the noise at 1.
    """
    shape = noise_shape + observations / 2

    def expected_chi2(fit: Linearization, prior: Gaussian, phi: Scalars) -> Scalars:
        return fit.chi2 + fit.weighted(phi).effective_dof(prior) / phi

    def reweight(fit: Linearization, prior: Gaussian, phi: Scalars) -> Scalars:
        return shape / (noise_shape + expected_chi2(fit, prior, phi) / 2)

    fit, phi = levenberg_marquardt(linearize, start, prior, reweight)
    weighted = fit.weighted(phi)
    rate = shape / phi
    log_phi = digamma(shape) - np.log(rate)
    log_likelihood = (
        observations * (log_phi - np.log(2 * np.pi)) - phi * expected_chi2(fit, prior, phi)
    ) / 2
    log_det_ratio = np.linalg.slogdet(weighted.hessian + prior.precision).logabsdet
    log_det_ratio -= np.linalg.slogdet(prior.precision).logabsdet
    unknowns_kl = (prior.mahalanobis2(fit.x) - weighted.effective_dof(prior) + log_det_ratio) / 2
    noise_kl = (
        (shape - noise_shape) * digamma(shape)
        - gammaln(shape)
        + gammaln(noise_shape)
        + noise_shape * np.log(rate / noise_shape)
        + shape * (noise_shape / rate - 1)
    )
    return Posterior(weighted, phi**-0.5, log_likelihood - unknowns_kl - noise_kl)

"""Posterior summaries and convergence diagnostics (Gelman et al., Bayesian Data Analysis)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import fft

POOR_R_HAT = 1.2


class Summary(NamedTuple):
    """The posterior of one quantity in each problem, and how well its chains have mixed."""

    mean: np.ndarray
    sd: np.ndarray
    low: np.ndarray
    """With `high`, the central 95%."""
    high: np.ndarray
    r_hat: np.ndarray
    """Near 1 where the halves of all chains agree."""
    ess: np.ndarray
    """The effective sample size."""


def summary(draws: Float[np.ndarray, "chain draw ..."]) -> Summary:
    """Summarize the draws of each quantity, with split R-hat and Geyer's effective sample size."""
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]])
    means = halves.mean(axis=1, dtype=float)
    centred = halves - means[:, None]
    power = (np.abs(fft.rfft(centred, 2 * length, axis=1)) ** 2).mean(axis=0)
    covariance = fft.irfft(power, axis=0)[:length] / length
    floor = np.finfo(float).tiny ** 0.5
    within = covariance[0] * length / (length - 1) + floor
    total = covariance[0] + means.var(axis=0, ddof=1) + floor
    correlation = 1 - (within - covariance) / total
    # Geyer's sum, over pairs of lags for as long as they are positive and falling.
    pairs = np.minimum.accumulate(correlation[:-1:2] + correlation[1::2], axis=0)
    time = np.maximum(2 * np.maximum(pairs, 0).sum(axis=0) - 1, 1)
    low, high = np.quantile(halves, [0.025, 0.975], axis=(0, 1))
    ess = len(halves) * length / time
    return Summary(means.mean(axis=0), np.sqrt(total), low, high, np.sqrt(total / within), ess)

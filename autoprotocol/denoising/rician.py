"""The Rician mean and variance of a magnitude, in units of one channel's noise."""

import numpy as np
from jaxtyping import Float
from scipy.special import i0e, i1e

_SIGNALS = np.r_[0:8:0.02, 8:30]
_QUARTER = _SIGNALS**2 / 4
_MEANS = np.sqrt(np.pi / 2) * ((1 + 2 * _QUARTER) * i0e(_QUARTER) + 2 * _QUARTER * i1e(_QUARTER))
_EXCESS = _MEANS**2 - _SIGNALS**2  # from π/2 without a signal to 1 with a strong one


def mean_of(signal: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The mean magnitude for a true signal."""
    return np.sqrt(signal**2 + np.interp(signal, _SIGNALS, _EXCESS, right=1).astype(signal.dtype))


def signal_of(mean: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The inverse of `mean_of`, and 0 below the noise floor."""
    squares = np.square(mean) - 1
    is_low = mean < 10
    low = np.maximum(mean[is_low], _MEANS[0])
    squares[is_low] = np.maximum(low**2 - np.interp(low, _MEANS, _EXCESS), 0)
    return np.sqrt(squares, out=squares)


def variance_at(mean: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The variance of a magnitude that has this mean."""
    return 2 - np.interp(mean, _MEANS, _EXCESS, right=1)

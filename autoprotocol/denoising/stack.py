"""What every denoiser is given."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import gaussian_filter


class Stack(NamedTuple):
    """Slices of a series, with their noise."""

    images: Float[np.ndarray, "slice height width image"]
    """Magnitudes, which are 0 outside the object."""
    precision: Float[np.ndarray, "slice height width"]
    """The inverse variance of one channel's noise, and 0 outside the object."""
    correlation: float = 0.0
    """The noise's correlation between adjacent voxels, from interpolation and filters."""

    @property
    def inside(self) -> Bool[np.ndarray, "slice height width"]:
        return self.precision > 0

    def gain(self, side: float) -> float:
        """How much correlation multiplies the variance of a sum over `side` × `side` voxels."""
        return (1 + 2 * self.correlation * (1 - 1 / side)) ** 2


def local_mean(
    values: Float[np.ndarray, "slice height width *rest"],
    inside: Bool[np.ndarray, "slice height width"],
    width: float,
) -> Float[np.ndarray, "slice height width *rest"]:
    """The Gaussian-weighted mean of nearby voxels in the same slice.

    Args:
        values: What to average.
        inside: The voxels that count. Far from all of them the result is 0.
        width: The Gaussian's standard deviation, in voxels.
    """
    weights = inside.reshape(inside.shape + (1,) * (values.ndim - 3)).astype(np.float32)
    total, weight = (gaussian_filter(x, width, axes=(1, 2)) for x in (values * weights, weights))
    return total / np.maximum(weight, 1e-20)

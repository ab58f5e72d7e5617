"""What every denoiser is given."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter


class Stack(NamedTuple):
    images: np.ndarray
    """(slice, height, width, image), and 0 outside."""
    precision: np.ndarray
    """(slice, height, width): one over the variance of a channel's noise, and 0 outside."""
    correlation: float = 0.0
    """Of the noise between neighbouring voxels, which interpolation and filters cause."""

    @property
    def inside(self) -> np.ndarray:
        return self.precision > 0

    def gain(self, side: float) -> float:
        """The variance of the noise summed over a square, over what independent voxels give."""
        return (1 + 2 * self.correlation * (1 - 1 / side)) ** 2


def local_mean(values: np.ndarray, inside: np.ndarray, width: float) -> np.ndarray:
    """Over the voxels inside, with Gaussian weights in each slice. It is 0 far from all."""
    weights = inside.reshape(inside.shape + (1,) * (values.ndim - 3)).astype(np.float32)
    total, weight = (gaussian_filter(x, width, axes=(1, 2)) for x in (values * weights, weights))
    return total / np.maximum(weight, 1e-20)

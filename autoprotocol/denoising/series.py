"""Any denoiser applied to a series of any shape."""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float
from scipy.ndimage import convolve1d

from autoprotocol.denoising.noise import with_noise_estimate
from autoprotocol.denoising.stack import Stack
from autoprotocol.errors import InputError
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.images import Series

type Filter = Callable[[Stack], Float[np.ndarray, "slice height width image"]]
"""A denoiser. It estimates the mean that the magnitudes would have over many scans."""
MAX_IMAGES = 2000
_PROBE_STEP = 0.1


class TooManyImagesError(InputError):
    """A series has more than `MAX_IMAGES` images."""


class Noisy:
    """Some voxels of a series, with their noise estimated. The two longest axes form a slice.

    Args:
        series: Magnitude images.
        chosen: The voxels to denoise.
        sd: The standard deviation of one channel's noise on the images' scale, if it is known.
    """

    def __init__(
        self, series: Series, chosen: Bool[np.ndarray, " voxel"], sd: float | None = None
    ) -> None:
        if (images := series.signals.shape[1]) > MAX_IMAGES:
            raise TooManyImagesError(f"{images} images are over the limit of {MAX_IMAGES}.")
        index = np.atleast_2d(series.unflatten(np.arange(len(chosen))).squeeze())
        plane = np.sort(np.argsort([-n for n in index.shape], kind="stable")[:2])
        index = np.moveaxis(index, plane, (-2, -1))
        index = index.reshape(-1, *index.shape[-2:])
        inside = chosen[index]
        box = tuple(slice(x.min(), x.max() + 1) for x in np.nonzero(inside))
        index = index[box]
        inside = inside[box]
        self._series = series
        self._index = index[inside]
        rows = series.signals[self._index].astype(np.float32, copy=False)
        negative = np.minimum(rows, 0)
        self._scale = max(float(rows.max()), -float(negative.min()))
        rows /= self._scale
        if np.sum((negative / self._scale) ** 2) > 0.01 * np.vdot(rows, rows):
            raise InputError(
                "the images are largely negative, so they are not magnitudes. Denoise the images "
                "as acquired, and subtract afterwards."
            )
        on_grid = np.zeros((*inside.shape, images), np.float32)
        on_grid[inside] = rows
        self.stack = with_noise_estimate(on_grid, inside, sd and sd / self._scale)

    @property
    def sd(self) -> float:
        """The standard deviation of one channel's noise, in the median voxel."""
        return self._scale * float(np.median(self.stack.precision[self.stack.inside])) ** -0.5

    def denoised(self, denoiser: Filter) -> Float[np.ndarray, "voxel image"]:
        """The denoised signals. Voxels that were not chosen are unchanged."""
        result = self._series.signals.astype(np.float32)
        result[self._index] = self._signals(denoiser, self.stack)
        return result

    def probed(
        self, denoiser: Filter, denoised: Float[np.ndarray, "voxel image"]
    ) -> tuple[Float[np.ndarray, "voxel image"], Float[np.ndarray, "voxel image"]]:
        """Measure how much noise the denoiser lets through, by a finite difference.

        Args:
            denoiser: The filter to probe.
            denoised: Its result for these images.

        Returns:
            A new draw of noise like the series' own, and the result's derivative along that draw.
        """
        stack = self.stack
        inside = self.stack.inside
        noise = np.random.default_rng(0).standard_normal(stack.images.shape, np.float32)
        rho = min(stack.correlation, 0.7)
        side = rho / (1 + math.sqrt(1 - 2 * rho**2))
        for axis in (1, 2):
            noise = convolve1d(noise, np.array([side, 1, side]) / math.hypot(side, 1, side), axis)
        noise[~inside] = 0
        noise[inside] /= np.sqrt(stack.precision[inside])[:, None]
        perturbed = self._signals(
            denoiser, stack._replace(images=stack.images + _PROBE_STEP * noise)
        )
        probe, response = np.zeros((2, *denoised.shape), np.float32)
        probe[self._index] = noise[inside] * self._scale
        response[self._index] = (perturbed - denoised[self._index]) / _PROBE_STEP
        return probe, response

    def _signals(self, denoiser: Filter, stack: Stack) -> Float[np.ndarray, "chosen image"]:
        """The denoised signals with the Rician bias removed. They are never negative."""
        sd = stack.precision[stack.inside, None] ** -0.5
        return RicianNoise(1.0).signal_of_mean(denoiser(stack)[stack.inside] / sd) * (
            sd * self._scale
        )

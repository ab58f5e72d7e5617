"""Any denoiser applied to a series of any shape."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.ndimage import convolve1d

from autoprotocol.denoising import rician
from autoprotocol.denoising.noise import measured
from autoprotocol.denoising.stack import Stack
from autoprotocol.errors import InputError
from autoprotocol.images import Series

Filter: TypeAlias = Callable[[Stack], np.ndarray]
"""To the mean that the magnitudes would have over many scans."""
MAX_IMAGES = 2000
_NUDGE = 0.1


class Noisy:
    """The chosen voxels of a series and their noise. The two longest axes form a slice."""

    def __init__(self, series: Series, chosen: np.ndarray, sd: float | None = None) -> None:
        if (images := series.signals.shape[1]) > MAX_IMAGES:
            raise InputError(
                f"{images} images are over the limit of {MAX_IMAGES}. Check --image-axis."
            )
        index = np.atleast_2d(series.unflatten(np.arange(len(chosen))).squeeze())
        plane = np.sort(np.argsort([-n for n in index.shape], kind="stable")[:2])
        index = np.moveaxis(index, plane, (-2, -1))
        index = index.reshape(-1, *index.shape[-2:])
        inside = chosen[index]
        box = tuple(slice(x.min(), x.max() + 1) for x in np.nonzero(inside))
        index, inside = index[box], inside[box]
        self._series, self._index = series, index[inside]
        rows = series.signals[self._index].astype(np.float32, copy=False)
        negative = np.minimum(rows, 0)
        self._scale = max(float(rows.max()), -float(negative.min()))
        rows /= self._scale
        if np.sum((negative / self._scale) ** 2) > 0.01 * np.vdot(rows, rows):
            raise InputError(
                "the images are largely negative, so they are not magnitudes. Denoise the images "
                "as acquired, and subtract afterwards."
            )
        whole = np.zeros((*inside.shape, images), np.float32)
        whole[inside] = rows
        self.stack = measured(whole, inside, sd and sd / self._scale)

    @property
    def sd(self) -> float:
        """Of one channel, in the median voxel."""
        return self._scale * float(np.median(self.stack.precision[self.stack.inside])) ** -0.5

    def denoised(self, by: Filter) -> np.ndarray:
        """(voxel, image). The voxels that were not chosen are as they came."""
        result = self._series.signals.astype(np.float32)
        result[self._index] = self._signals(by, self.stack)
        return result

    def probed(self, by: Filter, denoised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New noise like the series' own, and how much of it the denoiser lets through."""
        stack, inside = self.stack, self.stack.inside
        noise = np.random.default_rng(0).standard_normal(stack.images.shape, np.float32)
        rho = min(stack.correlation, 0.7)
        side = rho / (1 + math.sqrt(1 - 2 * rho**2))
        for axis in (1, 2):
            noise = convolve1d(noise, np.array([side, 1, side]) / math.hypot(side, 1, side), axis)
        noise[~inside] = 0
        noise[inside] /= np.sqrt(stack.precision[inside])[:, None]
        nudged = self._signals(by, stack._replace(images=stack.images + _NUDGE * noise))
        probe, response = np.zeros((2, *denoised.shape), np.float32)
        probe[self._index] = noise[inside] * self._scale
        response[self._index] = (nudged - denoised[self._index]) / _NUDGE
        return probe, response

    def _signals(self, by: Filter, stack: Stack) -> np.ndarray:
        """Without the floor that noise gives a magnitude, and so never negative."""
        sd = stack.precision[stack.inside, None] ** -0.5
        return rician.signal_of(by(stack)[stack.inside] / sd) * (sd * self._scale)

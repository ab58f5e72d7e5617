"""The coils' sensitivities and the object's outline, from all frames together."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import binary_dilation, binary_fill_holes, gaussian_filter

from autoprotocol.dce.encoding import Frame, density, fourier

_ITERATIONS = 8
_DIMMEST = 0.06
_MOST_COILS, _KEPT_ENERGY = 8, 0.9995


def mean_images(frames: Sequence[Frame], shape: tuple[int, ...]) -> np.ndarray:
    """(coil, row, column), by a few steps of weighted least squares."""
    samples, points = (np.hstack(x) for x in zip(*frames))
    cells = np.round(points.T / (2 * np.pi) * shape).astype(int) % shape
    weights = 1 / (density(points, shape)[tuple(cells.T)] * np.prod(shape)).astype(np.float32)
    plan, images = fourier(points, shape, len(samples)), np.zeros((len(samples), *shape), "F")
    for _ in range(_ITERATIONS):
        images += 0.6 * plan.execute_adjoint(weights * (samples - plan.execute(images)))
    return images


def sensitivities(images: np.ndarray) -> np.ndarray:
    """With a sum of squares of 1, so the proton density keeps the coils' shading."""
    # Any narrower, and the images' ringing would turn their sign from voxel to voxel.
    smooth = gaussian_filter(images, max(*images.shape[1:], 128) / 64, axes=(1, 2))
    return smooth / np.maximum(np.linalg.norm(smooth, axis=0), 1e-30)


def outline(images: np.ndarray) -> np.ndarray:
    """Generous, since a signal outside it would fold in."""
    level = gaussian_filter(np.linalg.norm(images, axis=0), 0.7)
    return binary_fill_holes(binary_dilation(level > _DIMMEST * np.percentile(level, 95)))


def compression(frames: Sequence[Frame]) -> np.ndarray:
    """(virtual coil, coil): the strongest combinations, which keep white noise white."""
    energies, directions = np.linalg.eigh(sum(x.samples @ x.samples.conj().T for x in frames))
    count = 1 + np.searchsorted(np.cumsum(energies[::-1]) / energies.sum(), _KEPT_ENERGY)
    return directions[:, ::-1][:, : min(count, _MOST_COILS)].conj().T.astype(np.complex64)

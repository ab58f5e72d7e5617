"""A scan's noise, estimated with no kinetic model, so that a wrong model cannot pass for noise."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter
from scipy.special import chdtri, ndtri

_MIN_SIZE = 16  # voxels or frames, for most principal components to be noise
_MARGIN = 1.1  # for interpolated images, whose noise repeats from voxel to voxel
_NEIGHBOURHOOD = 5  # voxels along each axis
_WINDOW = 16
_MAX_READOUTS = 4096


class Noise(NamedTuple):
    """An estimate of the noise, for each voxel or for all."""

    variance: Float[np.ndarray, " voxel"] | float
    """The variance of each real number of the data."""
    dof: Float[np.ndarray, " voxel"] | float
    """The degrees of freedom of that estimate."""


def image_noise(
    images: Float[np.ndarray, "frame voxel"],
    mask: Bool[np.ndarray, "*grid"],
    flip_deg: Float[np.ndarray, " frame"],
) -> Noise | None:
    """Estimate the noise near each voxel, from the residual of the strong principal components.

    Tissue curves and motion are alike in many voxels, so a few components hold them. A handful of
    voxels has no such components, and there the noise comes from differences between frames.

    Args:
        images: The signals of the voxels of `mask`.
        mask: Where those voxels lie.
        flip_deg: Each frame's flip angle.

    Returns:
        The estimate, or None if there are too few voxels and frames to tell noise from signal.
    """
    frames, voxels = images.shape
    if voxels < _MIN_SIZE or frames < 3:
        return _from_differences(images[flip_deg == flip_deg[-1]])
    images = images.astype(float)
    energies, components = np.linalg.eigh(images @ images.T)
    energies = np.maximum(energies[::-1][:voxels], np.finfo(float).tiny)
    rank = _signal_rank(energies, max(frames, voxels)) if frames >= _MIN_SIZE else frames - 1
    strong = components[:, ::-1][:, :rank]
    scores = strong.T @ images
    squares = np.square(images - strong @ scores).sum(axis=0)
    leverage = np.sum(scores**2 / energies[:rank, None], axis=0)
    dof = _neighbourhood_sum((frames - rank) * np.clip(1 - leverage, 1e-3, 1), mask)
    return Noise(np.maximum(_neighbourhood_sum(squares, mask), 0) / dof, dof)


def kspace_noise(
    kspace: Complex[np.ndarray, "readout coil sample"],
    trajectory: Float[np.ndarray, "readout sample 2"],
) -> Noise | None:
    """Estimate the noise from the outermost samples of the readouts.

    The signal is weakest there, and the object's limited width confines it to some principal
    components of a run of samples. The very weakest components are skipped, since a receiver's
    filter attenuates the noise at the ends of its band.

    Returns:
        The estimate, or None if there are too few samples.
    """
    rng = np.random.default_rng(0)
    readouts = rng.permutation(len(kspace))[:_MAX_READOUTS]
    kspace = kspace[readouts]
    length = min(_WINDOW, kspace.shape[-1])
    # Zeros stand for samples that were not acquired, as in a partial echo.
    radius = np.where(kspace.any(axis=1), np.linalg.norm(trajectory[readouts], axis=-1), -np.inf)
    window_radius = sliding_window_view(radius, length, axis=1).mean(axis=-1)
    outer = np.flatnonzero(
        window_radius.max(axis=1) >= 0.9 * np.percentile(window_radius.max(axis=1).clip(0), 75)
    )
    windows = sliding_window_view(kspace, length, axis=2)[
        outer, :, window_radius.argmax(axis=1)[outer]
    ]
    if len(outer) < 2 or windows.size < 4 * length**2:
        return None
    # Components that were chosen on the same samples would be weak by chance.
    training, held_out = np.array_split(windows.astype(complex), 2)
    training = training.reshape(-1, length)
    components = np.linalg.eigh(training.conj().T @ training)[1]
    weak = held_out @ components[:, length // 4 : 3 * length // 8 + 1]
    # The median ignores readouts with a spike or a stray echo.
    squares = np.sum(np.abs(weak) ** 2, axis=(1, 2))
    return Noise(float(np.median(squares) / chdtri(2 * weak[0].size, 0.5)), weak.size)


def _signal_rank(energies: Float[np.ndarray, " component"], longer_side: int) -> int:
    """Count the components above Marchenko and Pastur's edge, taking the median one for noise."""
    aspect = len(energies) / longer_side
    edge = np.median(energies) / (1 - aspect / 3) * (1 + math.sqrt(aspect)) ** 2
    return int(np.count_nonzero(energies > _MARGIN * edge))


def _neighbourhood_sum(
    values: Float[np.ndarray, " voxel"], mask: Bool[np.ndarray, "*grid"]
) -> Float[np.ndarray, " voxel"]:
    on_grid = np.zeros(mask.shape)
    on_grid[mask] = values
    return (
        uniform_filter(on_grid, _NEIGHBOURHOOD, mode="constant")[mask] * _NEIGHBOURHOOD**mask.ndim
    )


def _from_differences(images: Float[np.ndarray, "frame voxel"]) -> Noise | None:
    """From the median third difference, which ignores the few frames of the bolus."""
    if len(images) < _MIN_SIZE:
        return None
    differences = np.diff(images, 3, axis=0) / math.sqrt(math.comb(6, 3))
    sd = np.median(np.abs(differences)) / ndtri(0.75)
    return Noise(float(sd) ** 2, differences.size / 4)  # a median of values that overlap

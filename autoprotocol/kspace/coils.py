"""Coil sensitivities and the object's mask, from all frames or from calibration lines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import binary_dilation, binary_fill_holes, gaussian_filter
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial import KDTree

from autoprotocol.errors import InputError
from autoprotocol.kspace.encoding import Frame, density, fourier

_ITERATIONS = 8
_SENSE_ITERATIONS = 20
_MASK_THRESHOLD = 0.06
_MAX_COILS = 8
_KEPT_ENERGY = 0.9995
_MAX_GAP_CELLS = 0.75  # from a cell of k-space to a sample; Nyquist sampling leaves up to 0.71
_MIN_LINES = 8
_CENTRAL_CELLS = 26  # each way from k = 0, which is just beyond the smoothing's cutoff
_KERNEL_CELLS = 5
_SMALLEST_SINGULAR_VALUE = 0.02
_POWER_ITERATIONS = 20


class _Centre(NamedTuple):
    """The part of k-space's centre that is sampled without gaps."""

    is_sampled: Bool[np.ndarray, "row column"]
    """With k = 0 in the middle."""
    radius: float
    """The distance to the first gap or to the smoothing's cutoff, in radians per voxel."""


def self_calibrated(
    imaging: Frame, shape: tuple[int, ...]
) -> tuple[Complex[np.ndarray, "coil row column"], Bool[np.ndarray, "row column"]]:
    """Estimate the sensitivities from the imaging readouts alone.

    Args:
        imaging: The samples of all frames of one flip angle.
        shape: The images' rows and columns.

    Returns:
        Sensitivities that hold the object's phase, and the object's mask.

    Raises:
        InputError: The centre of k-space has gaps, so the sensitivities would alias.
    """
    images = coil_images(imaging, shape)
    centre = _sampled_centre(imaging.points, shape, "frames together")
    if centre.radius < _smoothing_cutoff(shape):
        return _espirit(images, centre), outline(images)
    return _normalized(_smoothed(images)), outline(images)


def separately_calibrated(
    calibration: Frame, imaging: Frame, shape: tuple[int, ...]
) -> tuple[Complex[np.ndarray, "coil row column"], Bool[np.ndarray, "row column"]]:
    """As `self_calibrated`, with the coils' relative sensitivities taken from `calibration`.

    The calibration may have another contrast and echo time. So the object's phase and mask come
    from a SENSE image of the imaging readouts.
    """
    is_resolved = (np.abs(calibration.points) <= np.pi).all(axis=0)
    calibration = Frame(*(x.compress(is_resolved, axis=1) for x in calibration))
    centre = _sampled_centre(calibration.points, shape, "calibration readouts")
    sensitivities = _espirit(coil_images(calibration, shape), centre)
    image = _sense_image(imaging, sensitivities)[None]
    return sensitivities * _normalized(_smoothed(image)), outline(image)


def coil_images(frame: Frame, shape: tuple[int, ...]) -> Complex[np.ndarray, "coil row column"]:
    """Each coil's image of this shape, by a few steps of density-weighted least squares."""
    samples, points = frame
    weights = _density_weights(points, shape)
    plan = fourier(points, shape, len(samples))
    images = np.zeros((len(samples), *shape), np.complex64)
    for _ in range(_ITERATIONS):
        images += 0.6 * plan.execute_adjoint(weights * (samples - plan.execute(images)))
    return images


def outline(images: Complex[np.ndarray, "coil row column"]) -> Bool[np.ndarray, "row column"]:
    """The object's mask. It is generous, since a signal outside it would alias into it."""
    level = gaussian_filter(np.linalg.norm(images, axis=0), 0.7)
    return binary_fill_holes(binary_dilation(level > _MASK_THRESHOLD * np.percentile(level, 95)))


def compression(frames: Sequence[Frame]) -> Complex[np.ndarray, "virtual coil"]:
    """The matrix from coils to their principal components, which keeps white noise white."""
    energies, directions = np.linalg.eigh(sum(x.samples @ x.samples.conj().T for x in frames))
    count = 1 + np.searchsorted(np.cumsum(energies[::-1]) / energies.sum(), _KEPT_ENERGY)
    return directions[:, ::-1][:, : min(count, _MAX_COILS)].conj().T.astype(np.complex64)


def _sampled_centre(
    points: Float[np.ndarray, "2 point"], shape: tuple[int, ...], name: str
) -> _Centre:
    """Find the cells of k-space that have a sample nearby. Refuse a gap in the central lines."""
    cells = _cells(shape)
    cell_radians = 2 * np.pi / np.array(shape)
    is_central = np.abs(cells).max(axis=-1) <= _CENTRAL_CELLS
    sampled = points.T / cell_radians
    sampled = sampled[np.abs(sampled).max(axis=-1) <= _CENTRAL_CELLS + 1]
    distances, _ = KDTree(np.unique(sampled.round(2), axis=0)).query(cells[is_central])
    is_sampled = is_central.copy()
    is_sampled[is_central] = distances <= _MAX_GAP_CELLS
    gaps = cells[~is_sampled]
    nearest = np.linalg.norm(gaps, axis=1).min(initial=np.inf)
    if nearest < _MIN_LINES / 2:
        raise InputError(
            f"the {name} leave a gap in k-space at |k| = {nearest:.2g}, but the coils' "
            f"sensitivities need the central {_MIN_LINES} lines. Add calibration lines, or give "
            "`coils` in the .npz layout of docs/dce.md."
        )
    cutoff = _smoothing_cutoff(shape)
    return _Centre(is_sampled, np.linalg.norm(gaps * cell_radians, axis=1).min(initial=cutoff))


def _espirit(
    images: Complex[np.ndarray, "coil row column"], centre: _Centre
) -> Complex[np.ndarray, "coil row column"]:
    """Sensitivities from the centre of the images' k-space (Uecker et al. 2014).

    Blurred images give them with a bias at the object's edges. Power iterations with ESPIRiT's
    operator remove that bias, and keep the object's phase.
    """
    shape = images.shape[1:]
    spectra = fft.fftshift(fft.fft2(fft.ifftshift(images, (1, 2))), (1, 2))
    distance = np.linalg.norm(_cells(shape) * 2 * np.pi / shape, axis=-1) / centre.radius
    tapered = spectra * np.cos(np.pi / 2 * np.minimum(distance, 1)) ** 2
    sensitivities = fft.fftshift(fft.ifft2(fft.ifftshift(tapered, (1, 2))), (1, 2))

    kernel = (_KERNEL_CELLS, _KERNEL_CELLS)
    is_whole = sliding_window_view(centre.is_sampled, kernel).all(axis=(2, 3))
    patches = np.moveaxis(sliding_window_view(spectra, kernel, axis=(1, 2)), 0, 2)[is_whole]
    flat = patches.reshape(len(patches), -1).astype(complex)
    energies, basis = np.linalg.eigh(flat.T @ flat.conj())
    basis = basis.T[energies > _SMALLEST_SINGULAR_VALUE**2 * energies[-1]]
    basis = basis.reshape(-1, *patches.shape[1:])
    lags = np.subtract.outer(np.arange(_KERNEL_CELLS), np.arange(_KERNEL_CELLS))
    waves = [np.exp(2j * np.pi * np.multiply.outer(np.arange(n) - n // 2, lags) / n) for n in shape]
    projector = np.einsum("ncai,ndbj->cdabij", basis, basis.conj(), optimize=True)
    operator = np.einsum("cdabij,xab,yij->cdxy", projector, *waves, optimize=True)
    for _ in range(_POWER_ITERATIONS):
        sensitivities = _normalized(np.einsum("cdxy,dxy->cxy", operator, sensitivities))
    return sensitivities.astype(np.complex64)


def _cells(shape: tuple[int, ...]) -> Int[np.ndarray, "row column 2"]:
    """Each cell's k in cycles per field of view, with 0 in the middle."""
    return np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2


def _sense_image(
    frame: Frame, sensitivities: Complex[np.ndarray, "coil row column"]
) -> Complex[np.ndarray, "row column"]:
    """The image that best fits the samples, by conjugate gradients."""
    shape = sensitivities.shape[1:]
    weights = _density_weights(frame.points, shape)
    plan = fourier(frame.points, shape, len(sensitivities))

    def adjoint(samples: np.ndarray) -> np.ndarray:
        return np.sum(sensitivities.conj() * plan.execute_adjoint(weights * samples), 0).ravel()

    def normal(image: np.ndarray) -> np.ndarray:
        return adjoint(plan.execute((sensitivities * image.reshape(shape)).astype(np.complex64)))

    target = adjoint(frame.samples)
    operator = LinearOperator((target.size, target.size), normal, dtype=np.complex64)
    return cg(operator, target, rtol=1e-3, maxiter=_SENSE_ITERATIONS)[0].reshape(shape)


def _density_weights(
    points: Float[np.ndarray, "2 point"], shape: tuple[int, ...]
) -> Float[np.ndarray, " point"]:
    cells = np.round(points.T / (2 * np.pi) * shape).astype(int) % shape
    return 1 / (density(points, shape)[tuple(cells.T)] * np.prod(shape)).astype(np.float32)


def _smoothing_voxels(shape: tuple[int, ...]) -> float:
    # Any narrower, and the images' ringing would flip their sign from voxel to voxel.
    return max(*shape, 128) / 64


def _smoothing_cutoff(shape: tuple[int, ...]) -> float:
    """2.5 standard deviations, in radians per voxel. Gaps in k-space beyond it do no harm."""
    return 2.5 / _smoothing_voxels(shape)


def _smoothed(
    images: Complex[np.ndarray, "coil row column"],
) -> Complex[np.ndarray, "coil row column"]:
    return gaussian_filter(images, _smoothing_voxels(images.shape[1:]), axes=(1, 2))


def _normalized(
    images: Complex[np.ndarray, "coil row column"],
) -> Complex[np.ndarray, "coil row column"]:
    """Scale to a sum of squares of 1, so that the proton density keeps the coils' shading."""
    return images / np.maximum(np.linalg.norm(images, axis=0), 1e-30)

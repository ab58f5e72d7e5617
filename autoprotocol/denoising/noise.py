"""Each voxel's noise, estimated from the series with no model of the tissue."""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import chdtri, digamma, ndtri

from autoprotocol.denoising.stack import Stack, local_mean
from autoprotocol.errors import InputError
from autoprotocol.forward.noise import RicianNoise

_MIN_IMAGES = 8
_MIN_VOXELS = 32
_MAX_SAMPLE = 16384
_MAX_DIRECTIONS = 64
_POOLED_DOF = 2000
_TAIL_PROBABILITY = 1e-5
_ROUNDING = 1e-6  # of the brightest value


class TooFewValuesError(InputError):
    """A series is too small for its noise to be estimated."""


def with_noise_estimate(
    images: Float[np.ndarray, "slice height width image"],
    inside: Bool[np.ndarray, "slice height width"],
    sd: float | None = None,
) -> Stack:
    """Estimate the noise in each voxel, and its correlation between neighbours.

    Args:
        images: Magnitudes, which are 0 outside the object.
        inside: The object's mask.
        sd: The standard deviation of one channel's noise, to use instead of the estimate.

    Raises:
        TooFewValuesError: If there are too few voxels and images, and no `sd`.
    """
    floor = _ROUNDING * float(images.max())
    if images.shape[-1] < _MIN_IMAGES or inside.sum() < _MIN_VOXELS:
        level = max(sd or _sd_from_differences(images, inside), floor)
        return Stack(images, (inside / level**2).astype(np.float32))
    noise = noise_images(images, inside)
    variance = np.maximum(np.mean(noise**2, axis=-1), floor**2)
    # Magnitudes near the noise floor vary less than their channels do.
    brightness = images.mean(axis=-1)
    typical = np.median(variance[brightness >= np.percentile(brightness[inside], 90)])
    rician = RicianNoise(1.0)
    variance /= rician.variance(rician.signal_of_mean(np.maximum(brightness, 0) / np.sqrt(typical)))
    variance = _pooled(variance, inside, noise.shape[-1])
    noise /= np.sqrt(variance)[..., None]
    precision = inside / (sd**2 if sd else variance)
    return Stack(images, precision.astype(np.float32), _correlation(noise, inside))


def noise_images(
    images: Float[np.ndarray, "slice height width image"],
    inside: Bool[np.ndarray, "slice height width"],
) -> Float[np.ndarray, "slice height width direction"]:
    """Linear combinations of the images that hold only noise, with one image's variance.

    Their weights are fitted to one half of the voxels and applied to the other. Otherwise they
    would underestimate the noise.
    """
    rows = images[inside]
    is_first = np.arange(len(rows)) * 8 // len(rows) % 2 == 0
    rng = np.random.default_rng(0)
    samples = [
        rows[rng.permutation(np.flatnonzero(half))[:_MAX_SAMPLE]].astype(float)
        for half in (is_first, ~is_first)
    ]
    # No voxel may dominate: dividing by M0 makes the background's values huge.
    typical = np.median(np.linalg.norm(np.vstack(samples), axis=1))
    samples = [x / np.hypot(np.linalg.norm(x, axis=1), typical)[:, None] for x in samples]
    grams = [x.T @ x / len(x) for x in samples]
    directions = [np.linalg.eigh(gram)[1] for gram in grams[::-1]]
    powers = np.sum([v * (gram @ v) for v, gram in zip(directions, grams)], axis=(0, 1))
    # Stronger directions hold tissue; weaker ones, images that are near 0 or were divided by.
    log_distance = np.abs(
        np.log(np.maximum(powers, 1e-30) / max(np.sort(powers)[len(powers) // 4], 1e-30))
    )
    plateau = np.flatnonzero(log_distance < 0.15 + 3 * math.sqrt(2 / len(rows)))
    plateau = plateau[np.argsort(np.abs(plateau - len(powers) // 4))[:_MAX_DIRECTIONS]]
    noise = np.empty((len(rows), len(plateau)), np.float32)
    for half, basis in zip((is_first, ~is_first), directions):
        noise[half] = rows[half] @ basis[:, plateau].astype(np.float32)
    on_grid = np.zeros((*inside.shape, len(plateau)), np.float32)
    on_grid[inside] = noise
    return on_grid


def _pooled(
    variance: Float[np.ndarray, "slice height width"],
    inside: Bool[np.ndarray, "slice height width"],
    dof: int,
) -> Float[np.ndarray, "slice height width"]:
    """Average variances over neighbours, within the confidence interval of each voxel's own."""
    width = math.sqrt(_POOLED_DOF / dof / (4 * math.pi))
    bias = digamma(dof / 2) - math.log(dof / 2)
    pooled = np.exp(local_mean(np.log(variance), inside, width) - bias)
    low, high = dof / chdtri(dof, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    return np.clip(pooled, low * variance, high * variance)


def _correlation(
    noise: Float[np.ndarray, "slice height width direction"],
    inside: Bool[np.ndarray, "slice height width"],
) -> float:
    """The correlation coefficient of the noise in adjacent voxels."""
    rows = inside[:, 1:] & inside[:, :-1]
    columns = inside[:, :, 1:] & inside[:, :, :-1]
    products = np.vdot(noise[:, 1:], noise[:, :-1]) + np.vdot(noise[:, :, 1:], noise[:, :, :-1])
    expected = np.vdot(noise, noise) / inside.sum() * (rows.sum() + columns.sum())
    return float(np.clip(products / max(expected, 1e-30), 0, 0.9))


def _sd_from_differences(
    images: Float[np.ndarray, "slice height width image"],
    inside: Bool[np.ndarray, "slice height width"],
) -> float:
    """From the median fourth difference along the images or, if those are few, bright voxels."""
    rows = images[inside].astype(float)
    if max(rows.shape) < _MIN_IMAGES:
        raise TooFewValuesError(
            f"{rows.shape[0]} voxels in {rows.shape[1]} images are too few to measure their noise."
        )
    if rows.shape[1] < _MIN_IMAGES:
        weakest = np.linalg.eigh(rows.T @ rows)[1][:, 0]
        brightness = rows.mean(axis=1)
        is_bright = brightness >= min(brightness.mean(), np.sort(brightness)[-_MIN_IMAGES])
        rows = (rows[is_bright] @ weakest)[None]
    return float(np.median(np.abs(np.diff(rows, 4))) / ndtri(0.75) / math.sqrt(math.comb(8, 4)))

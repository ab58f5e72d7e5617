"""Each voxel's noise, measured from the series with no model of the tissue."""

import math

import numpy as np
from scipy.special import chdtri, digamma, ndtri

from autoprotocol.denoising import rician
from autoprotocol.denoising.stack import Stack, local_mean
from autoprotocol.errors import InputError

_FEW_IMAGES, _FEW_VOXELS = 8, 32
_SAMPLE = 16384
_DIRECTIONS = 64
_POOLED_FREEDOM = 2000
_UNLIKELY = 1e-5
_ROUNDING = 1e-6  # of the brightest value


def measured(images: np.ndarray, inside: np.ndarray, sd: float | None = None) -> Stack:
    """`images` are 0 outside. `sd` replaces the measured level."""
    floor = _ROUNDING * float(images.max())
    if images.shape[-1] < _FEW_IMAGES or inside.sum() < _FEW_VOXELS:
        level = max(sd or _roughness(images, inside), floor)
        return Stack(images, (inside / level**2).astype(np.float32))
    noise = noise_images(images, inside)
    variance = np.maximum(np.mean(noise**2, axis=-1), floor**2)
    # Magnitudes near the noise floor vary less than their channels do.
    brightness = images.mean(axis=-1)
    typical = np.median(variance[brightness >= np.percentile(brightness[inside], 90)])
    variance /= rician.variance_at(brightness / np.sqrt(typical))
    variance = _pooled(variance, inside, noise.shape[-1])
    noise /= np.sqrt(variance)[..., None]
    precision = inside / (sd**2 if sd else variance)
    return Stack(images, precision.astype(np.float32), _correlation(noise, inside))


def noise_images(images: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Combinations of the images that hold noise alone, as strong as one image's.

    Their weights come from other voxels than they are applied to, or they would be too quiet.
    """
    rows = images[inside]
    is_first = np.arange(len(rows)) * 8 // len(rows) % 2 == 0
    rng = np.random.default_rng(0)
    samples = [
        rows[rng.permutation(np.flatnonzero(half))[:_SAMPLE]].astype(float)
        for half in (is_first, ~is_first)
    ]
    # No voxel may dominate: dividing by M0 makes the background's values huge.
    typical = np.median(np.linalg.norm(np.vstack(samples), axis=1))
    samples = [x / np.hypot(np.linalg.norm(x, axis=1), typical)[:, None] for x in samples]
    grams = [x.T @ x / len(x) for x in samples]
    directions = [np.linalg.eigh(gram)[1] for gram in grams[::-1]]
    powers = np.sum([v * (gram @ v) for v, gram in zip(directions, grams)], axis=(0, 1))
    # Stronger directions hold tissue; weaker ones, images that are near 0 or were divided by.
    apart = np.abs(
        np.log(np.maximum(powers, 1e-30) / max(np.sort(powers)[len(powers) // 4], 1e-30))
    )
    plateau = np.flatnonzero(apart < 0.15 + 3 * math.sqrt(2 / len(rows)))
    plateau = plateau[np.argsort(np.abs(plateau - len(powers) // 4))[:_DIRECTIONS]]
    noise = np.empty((len(rows), len(plateau)), np.float32)
    for half, own in zip((is_first, ~is_first), directions):
        noise[half] = rows[half] @ own[:, plateau].astype(np.float32)
    whole = np.zeros((*inside.shape, len(plateau)), np.float32)
    whole[inside] = noise
    return whole


def _pooled(variance: np.ndarray, inside: np.ndarray, freedom: int) -> np.ndarray:
    """Averaged over neighbours, as far as each voxel's own value allows."""
    width = math.sqrt(_POOLED_FREEDOM / freedom / (4 * math.pi))
    bias = digamma(freedom / 2) - math.log(freedom / 2)
    pooled = np.exp(local_mean(np.log(variance), inside, width) - bias)
    low, high = freedom / chdtri(freedom, [_UNLIKELY, 1 - _UNLIKELY])
    return np.clip(pooled, low * variance, high * variance)


def _correlation(noise: np.ndarray, inside: np.ndarray) -> float:
    rows, columns = inside[:, 1:] & inside[:, :-1], inside[:, :, 1:] & inside[:, :, :-1]
    products = np.vdot(noise[:, 1:], noise[:, :-1]) + np.vdot(noise[:, :, 1:], noise[:, :, :-1])
    expected = np.vdot(noise, noise) / inside.sum() * (rows.sum() + columns.sum())
    return float(np.clip(products / max(expected, 1e-30), 0, 0.9))


def _roughness(images: np.ndarray, inside: np.ndarray) -> float:
    """From the median fourth difference along the images, or else across the brighter voxels."""
    rows = images[inside].astype(float)
    if max(rows.shape) < _FEW_IMAGES:
        raise InputError(
            f"{rows.shape[0]} voxels in {rows.shape[1]} images are too few to measure their "
            "noise. `denoise` takes it as --noise."
        )
    if rows.shape[1] < _FEW_IMAGES:
        weakest, brightness = np.linalg.eigh(rows.T @ rows)[1][:, 0], rows.mean(axis=1)
        is_bright = brightness >= min(brightness.mean(), np.sort(brightness)[-_FEW_IMAGES])
        rows = (rows[is_bright] @ weakest)[None]
    return float(np.median(np.abs(np.diff(rows, 4))) / ndtri(0.75) / math.sqrt(math.comb(8, 4)))

"""Random slices: where each tissue lies, and how each parameter varies between and within them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import fft
from scipy.ndimage import gaussian_filter

LESIONS = 4


class Anatomy(NamedTuple):
    """One random slice."""

    unit_values: Float[np.ndarray, "parameter height width"]
    """Each parameter, on a scale from 0 to 1 across its range."""
    m0: Float[np.ndarray, "height width"]
    """The equilibrium magnetization, which is 0 outside the object."""
    lesions: Int[np.ndarray, "height width"]
    """Labels from 1 to LESIONS, and 0 elsewhere."""


def anatomy(
    rng: np.random.Generator,
    size: int,
    is_field: Bool[np.ndarray, " parameter"],
    is_pool_size: Bool[np.ndarray, " parameter"],
) -> Anatomy:
    """Draw a slice of an organ or of vials, with lesions.

    Args:
        rng: The source of randomness.
        size: The slice's height and width in voxels.
        is_field: Marks B0 and B1, which are smooth across tissues.
        is_pool_size: Marks the pools' sizes. Some lesions differ in only one of these.
    """
    count = len(is_field)
    labels, inside = _vials(rng, size) if rng.random() < 0.2 else _organ(rng, size)
    differs = rng.random(count) < rng.uniform(0.2, 1.3)
    spread = log_uniform(rng, 0.03, 0.4) * differs * ~is_field
    tissues = rng.uniform(0.05, 0.95, count) + spread * rng.normal(size=(labels.max() + 1, count))
    unit_values = np.moveaxis(tissues[labels], -1, 0)

    lesions = np.zeros((size, size), np.int8)
    y, x = np.indices((size, size))
    for label in range(1, rng.integers(LESIONS + 1) + 1):
        row, column = rng.choice(np.argwhere(inside)) + rng.uniform(-0.5, 0.5, 2)
        radius = log_uniform(rng, 1, 6)
        stretch = log_uniform(rng, 0.7, 1.4)
        in_lesion = np.hypot((y - row) * stretch, (x - column) / stretch) < radius
        changed = ~is_field & (rng.random(count) < 0.5)
        if rng.random() < 0.5 and is_pool_size.any():
            changed = np.arange(count) == rng.choice(np.flatnonzero(is_pool_size))
        change = changed * rng.choice([-1, 1], count) * rng.uniform(0.05, 0.4, count)
        unit_values[:, in_lesion] += change[:, None]
        lesions[in_lesion & inside] = label
    blur = rng.choice([0, rng.uniform(0.3, 0.8)])
    unit_values = gaussian_filter(unit_values, blur, axes=(1, 2))

    variation = log_uniform(rng, 0.005, 0.2) * (rng.random() < 0.85)
    width = log_uniform(rng, 2, 25)
    for parameter_map, is_smooth in zip(unit_values, is_field):
        correlation_length = (
            log_uniform(rng, 8, 30) if is_smooth else width * log_uniform(rng, 0.7, 1.4)
        )
        parameter_map += (
            variation * log_uniform(rng, 0.3, 2) * _random_field(rng, size, correlation_length)
        )

    m0 = inside.astype(float)
    if rng.random() < 0.6:  # the others have been divided by their M0
        m0 = gaussian_filter(m0 * rng.uniform(0.7, 1, len(tissues))[labels], blur)
        m0 *= np.exp(rng.uniform(0, 0.3) * _random_field(rng, size, 20))
        m0 *= np.exp(
            log_uniform(rng, 0.002, 0.08) * _random_field(rng, size, log_uniform(rng, 0.4, 2))
        )
    return Anatomy(np.clip(unit_values, 0, 1), m0, lesions)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform between those of `low` and `high`."""
    return low * (high / low) ** rng.random()


def _organ(
    rng: np.random.Generator, size: int
) -> tuple[Int[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    """The tissue labels and the mask of a roughly elliptical organ."""
    labels = np.zeros((size, size), int)
    for label in range(1, rng.integers(1, 6)):
        shape = _random_field(rng, size, log_uniform(rng, 1.5, 14))
        labels[(np.abs(shape) < 0.25) if rng.random() < 0.2 else shape > rng.uniform(0, 1.5)] = (
            label
        )
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] / rng.uniform(0.6, 1.6, (2, 1, 1))
    return labels, np.hypot(y, x) * np.exp(0.1 * _random_field(rng, size, 6)) < 1


def _vials(
    rng: np.random.Generator, size: int
) -> tuple[Int[np.ndarray, "height width"], Bool[np.ndarray, "height width"]]:
    """The tissue labels and the mask of discs and rounded boxes, in air or in a bath."""
    labels = np.zeros((size, size), int)
    grid = np.indices((size, size))
    for label in range(1, rng.integers(2, 10)):
        y, x = grid - rng.uniform(0.1, 0.9, (2, 1, 1)) * size
        rotated = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
        distance = np.linalg.norm([rotated.real, rotated.imag], int(rng.choice([2, 2, 6])), axis=0)
        labels[distance < rng.uniform(0.06, 0.3) * size] = label
    return labels, labels >= (rng.random() < 0.7)


def _random_field(
    rng: np.random.Generator, size: int, width: float
) -> Float[np.ndarray, "size size"]:
    """A Gaussian random field of variance 1, correlated across about `width` voxels."""
    frequency_squared = fft.fftfreq(2 * size)[:, None] ** 2 + fft.rfftfreq(2 * size) ** 2
    transfer = np.exp(-2 * (np.pi * width) ** 2 * frequency_squared)
    white = fft.rfft2(rng.standard_normal((2 * size, 2 * size), np.float32))
    return fft.irfft2(white * transfer)[:size, :size] / np.sqrt(np.mean(transfer**2))

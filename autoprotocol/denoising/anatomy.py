"""Random slices: where each tissue lies, and how each parameter varies between and within them."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter

LESIONS = 4


class Anatomy(NamedTuple):
    places: np.ndarray
    """(parameter, height, width): where in its range each parameter lies, from 0 to 1."""
    m0: np.ndarray
    """0 outside the object."""
    lesions: np.ndarray
    """Labels from 1 to LESIONS, and 0 elsewhere."""


def anatomy(
    rng: np.random.Generator, size: int, is_field: np.ndarray, is_pool_size: np.ndarray
) -> Anatomy:
    """A field is smooth across tissues. Some lesions differ only in the size of a pool."""
    count = len(is_field)
    labels, inside = _vials(rng, size) if rng.random() < 0.2 else _organ(rng, size)
    differs = rng.random(count) < rng.uniform(0.2, 1.3)
    spread = log_uniform(rng, 0.03, 0.4) * differs * ~is_field
    tissues = rng.uniform(0.05, 0.95, count) + spread * rng.normal(size=(labels.max() + 1, count))
    places = np.moveaxis(tissues[labels], -1, 0)

    lesions, (y, x) = np.zeros((size, size), np.int8), np.indices((size, size))
    for label in range(1, rng.integers(LESIONS + 1) + 1):
        row, column = rng.choice(np.argwhere(inside)) + rng.uniform(-0.5, 0.5, 2)
        radius, stretch = log_uniform(rng, 1, 6), log_uniform(rng, 0.7, 1.4)
        where = np.hypot((y - row) * stretch, (x - column) / stretch) < radius
        changed = ~is_field & (rng.random(count) < 0.5)
        if rng.random() < 0.5 and is_pool_size.any():
            changed = np.arange(count) == rng.choice(np.flatnonzero(is_pool_size))
        change = changed * rng.choice([-1, 1], count) * rng.uniform(0.05, 0.4, count)
        places[:, where] += change[:, None]
        lesions[where & inside] = label
    blur = rng.choice([0, rng.uniform(0.3, 0.8)])
    places = gaussian_filter(places, blur, axes=(1, 2))

    variation = log_uniform(rng, 0.005, 0.2) * (rng.random() < 0.85)
    width = log_uniform(rng, 2, 25)
    for place, is_smooth in zip(places, is_field):
        own = log_uniform(rng, 8, 30) if is_smooth else width * log_uniform(rng, 0.7, 1.4)
        place += variation * log_uniform(rng, 0.3, 2) * _field(rng, size, own)

    m0 = inside.astype(float)
    if rng.random() < 0.6:  # the others have been divided by their M0
        m0 = gaussian_filter(m0 * rng.uniform(0.7, 1, len(tissues))[labels], blur)
        m0 *= np.exp(rng.uniform(0, 0.3) * _field(rng, size, 20))
        m0 *= np.exp(log_uniform(rng, 0.002, 0.08) * _field(rng, size, log_uniform(rng, 0.4, 2)))
    return Anatomy(np.clip(places, 0, 1), m0, lesions)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _organ(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.zeros((size, size), int)
    for label in range(1, rng.integers(1, 6)):
        shape = _field(rng, size, log_uniform(rng, 1.5, 14))
        labels[(np.abs(shape) < 0.25) if rng.random() < 0.2 else shape > rng.uniform(0, 1.5)] = (
            label
        )
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] / rng.uniform(0.6, 1.6, (2, 1, 1))
    return labels, np.hypot(y, x) * np.exp(0.1 * _field(rng, size, 6)) < 1


def _vials(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Discs and rounded boxes, in air or in a bath."""
    labels, grid = np.zeros((size, size), int), np.indices((size, size))
    for label in range(1, rng.integers(2, 10)):
        y, x = grid - rng.uniform(0.1, 0.9, (2, 1, 1)) * size
        turned = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
        distance = np.linalg.norm([turned.real, turned.imag], rng.choice([2, 2, 6]), axis=0)
        labels[distance < rng.uniform(0.06, 0.3) * size] = label
    return labels, labels >= (rng.random() < 0.7)


def _field(rng: np.random.Generator, size: int, width: float) -> np.ndarray:
    """Gaussian, of variance 1, and correlated over about `width` voxels."""
    squares = fft.fftfreq(2 * size)[:, None] ** 2 + fft.rfftfreq(2 * size) ** 2
    shape = np.exp(-2 * (np.pi * width) ** 2 * squares)
    white = fft.rfft2(rng.standard_normal((2 * size, 2 * size), np.float32))
    return fft.irfft2(white * shape)[:size, :size] / np.sqrt(np.mean(shape**2))

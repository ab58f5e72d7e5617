"""The few spectra of which a series is made, however weak or local they are.

Plain principal components miss a spectrum that is weak in every voxel, or present in only a few.
Summing over squares of voxels and over neighbouring images brings such spectra above the noise.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from autoprotocol.denoising.stack import Stack

_SIDES = (1, 2, 4, 8, 16)
_CLEAR = 4.0  # times the energy at which a component parts from the noise
_MARGIN = 0.5
_MOST_LOCAL = 12
_TOGETHER = 2**14


class Components(NamedTuple):
    spectra: np.ndarray
    """(image, component), each with a noise of 1 in every image."""
    energy: np.ndarray
    """(image, image): the series' second moments, by which to order a basis."""

    def basis(self, spectra: np.ndarray) -> np.ndarray:
        """Orthonormal and strongest first, with the span of these spectra."""
        span = np.linalg.qr(spectra)[0]
        return (span @ np.linalg.eigh(span.T @ self.energy @ span)[1][:, ::-1]).astype(np.float32)


def components(stack: Stack) -> Components:
    sums = {1: (stack.images * stack.precision[..., None], stack.precision)}
    for side in _SIDES[1:]:
        total, precision = sums[side // 2]
        sums[side] = _halved(total), _halved(precision)
    rows = {side: _whitened(*x, stack.gain(side)) for side, x in sums.items()}
    grams = {side: gram_of(x) for side, x in rows.items()}
    images = stack.images.shape[-1]
    cosines = dct(np.eye(images), norm="ortho")
    found = np.empty((images, 0))

    def more(side: int, smoothest: int, clear: float = 0) -> np.ndarray:
        repeats = stack.gain(math.inf) / stack.gain(side)
        rest, within = _outside(found), cosines[:, :smoothest]
        gram = rest @ grams[side] @ rest / repeats
        energies, directions = np.linalg.eigh(within.T @ gram @ within)
        count = len(rows[side]) / repeats
        edge = (math.sqrt(count) + math.sqrt(smoothest) + _MARGIN) ** 2
        kept = energies > edge + clear * math.sqrt(count * smoothest)
        kept[-1] |= not found.size
        own = gram @ within @ directions[:, kept] / np.sqrt(energies[kept])
        return np.column_stack([found, own[:, ::-1]])[:, :images]

    found = more(1, images, _CLEAR)
    for side in _SIDES[::-1]:
        for smoothest in sorted({math.ceil(images / n) for n in (4, 2, 1)}):
            found = more(side, smoothest)
    windows = [rows[1], rows[2]] + [
        _whitened(_overlapping(sums[side][0]), _overlapping(sums[side][1]), stack.gain(2 * side))
        for side in (2, 4)
    ]
    found = _with_local(found, np.concatenate(windows))
    return Components(found, grams[4] * stack.gain(4) + grams[1] / 4)


def gram_of(rows: np.ndarray) -> np.ndarray:
    parts = (x.astype(float) for x in np.split(rows, range(_TOGETHER, len(rows), _TOGETHER)))
    return sum((x.T @ x for x in parts), np.zeros((rows.shape[1],) * 2))


def _with_local(found: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Adds the spectrum of each window that holds a peak which noise does not explain."""
    images = windows.shape[1]
    places = np.arange(images)
    peaks = np.hstack(
        [np.exp(-0.5 * ((places[:, None] - places[::n]) / (0.7 * n)) ** 2) for n in (1, 2, 4, 8)]
    )
    limit = math.sqrt(2 * math.log(len(windows) * peaks.shape[1] + 1))
    for _ in range(_MOST_LOCAL):
        if (freedom := images - found.shape[1]) < 1:
            break
        rest = _outside(found)
        tests = rest @ peaks
        tests = (tests / np.maximum(np.linalg.norm(tests, axis=0), 1e-2)).astype(np.float32)
        left = windows @ rest.astype(np.float32)
        # Wilson and Hilferty's cube root makes a sum of squares comparable with a normal score.
        spread = 2 / (9 * freedom)
        scores = (np.cbrt(np.einsum("wi,wi->w", left, left) / freedom) - 1 + spread) / spread**0.5
        for start in range(0, len(left), _TOGETHER):
            part = slice(start, start + _TOGETHER)
            scores[part] = np.maximum(scores[part], np.abs(left[part] @ tests).max(axis=1))
        if scores.max() <= limit:
            break
        found = np.column_stack([found, left[scores.argmax()]])
        windows = windows[scores > limit - 1]
    return found


def _outside(spectra: np.ndarray) -> np.ndarray:
    span = np.linalg.qr(spectra)[0]
    return np.eye(len(span)) - span @ span.T


def _halved(values: np.ndarray) -> np.ndarray:
    odd = [(0, n % 2 * (axis in (1, 2))) for axis, n in enumerate(values.shape)]
    values = np.pad(values, odd) if np.any(odd) else values
    values = values[:, ::2] + values[:, 1::2]
    return values[:, :, ::2] + values[:, :, 1::2]


def _overlapping(values: np.ndarray) -> np.ndarray:
    values = values[:, 1:] + values[:, :-1]
    return values[:, :, 1:] + values[:, :, :-1]


def _whitened(total: np.ndarray, precision: np.ndarray, gain: float) -> np.ndarray:
    rows = total[precision > 0]
    rows /= np.sqrt(gain * precision[precision > 0])[:, None]
    return rows

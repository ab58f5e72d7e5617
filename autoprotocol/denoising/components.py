"""The few spectra that span a series, however weak or local they are.

Plain principal components miss a spectrum that is weak in every voxel, or present in only a few.
Summing over squares of voxels and over neighbouring images brings such spectra above the noise.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.fft import dct

from autoprotocol.denoising.stack import Stack

_SIDES = (1, 2, 4, 8, 16)
_STRONG_MARGIN = 4.0  # times the energy at which a component emerges from the noise
_EDGE_MARGIN = 0.5
_MAX_LOCAL = 12
_CHUNK_ROWS = 2**14


class Components(NamedTuple):
    """The spectra that were detected in a series."""

    spectra: Float[np.ndarray, "image component"]
    """Scaled to a noise of standard deviation 1 in every image."""
    energy: Float[np.ndarray, "image image"]
    """The series' second moments, by which to order a basis."""

    def basis(
        self, spectra: Float[np.ndarray, "image component"]
    ) -> Float[np.ndarray, "image component"]:
        """An orthonormal basis of the span of these spectra, with the strongest component first."""
        span = np.linalg.qr(spectra)[0]
        return (span @ np.linalg.eigh(span.T @ self.energy @ span)[1][:, ::-1]).astype(np.float32)


def components(stack: Stack) -> Components:
    """Detect spectra: the strong principal components, then weak smooth ones, then local ones."""
    sums = {1: (stack.images * stack.precision[..., None], stack.precision)}
    for side in _SIDES[1:]:
        total, precision = sums[side // 2]
        sums[side] = _binned(total), _binned(precision)
    rows = {side: _whitened(*x, stack.gain(side)) for side, x in sums.items()}
    grams = {side: gram_of(x) for side, x in rows.items()}
    images = stack.images.shape[-1]
    cosines = dct(np.eye(images), norm="ortho")
    spectra = np.empty((images, 0))

    def extended(
        side: int, cosine_count: int, margin: float = 0
    ) -> Float[np.ndarray, "image component"]:
        """Add what rises above the noise in squares of this side, within the lowest cosines."""
        redundancy = stack.gain(math.inf) / stack.gain(side)
        projector = _complement_projector(spectra)
        smooth_basis = cosines[:, :cosine_count]
        gram = projector @ grams[side] @ projector / redundancy
        energies, directions = np.linalg.eigh(smooth_basis.T @ gram @ smooth_basis)
        count = len(rows[side]) / redundancy
        edge = (math.sqrt(count) + math.sqrt(cosine_count) + _EDGE_MARGIN) ** 2
        kept = energies > edge + margin * math.sqrt(count * cosine_count)
        kept[-1] |= not spectra.size
        detected = gram @ smooth_basis @ directions[:, kept] / np.sqrt(energies[kept])
        return np.column_stack([spectra, detected[:, ::-1]])[:, :images]

    spectra = extended(1, images, _STRONG_MARGIN)
    for side in _SIDES[::-1]:
        for cosine_count in sorted({math.ceil(images / n) for n in (4, 2, 1)}):
            spectra = extended(side, cosine_count)
    windows = [rows[1], rows[2]] + [
        _whitened(_sliding_sums(sums[side][0]), _sliding_sums(sums[side][1]), stack.gain(2 * side))
        for side in (2, 4)
    ]
    spectra = _with_local(spectra, np.concatenate(windows))
    return Components(spectra, grams[4] * stack.gain(4) + grams[1] / 4)


def gram_of(rows: Float[np.ndarray, "row column"]) -> Float[np.ndarray, "column column"]:
    """The Gram matrix rowsᵀ·rows, summed in float64 without converting all rows at once."""
    parts = (x.astype(float) for x in np.split(rows, range(_CHUNK_ROWS, len(rows), _CHUNK_ROWS)))
    return sum((x.T @ x for x in parts), np.zeros((rows.shape[1],) * 2))


def _with_local(
    spectra: Float[np.ndarray, "image component"], windows: Float[np.ndarray, "window image"]
) -> Float[np.ndarray, "image extended"]:
    """Add the spectrum of each window that holds a peak which noise does not explain."""
    images = windows.shape[1]
    positions = np.arange(images)
    peaks = np.hstack(
        [
            np.exp(-0.5 * ((positions[:, None] - positions[::n]) / (0.7 * n)) ** 2)
            for n in (1, 2, 4, 8)
        ]
    )
    limit = math.sqrt(2 * math.log(len(windows) * peaks.shape[1] + 1))
    for _ in range(_MAX_LOCAL):
        if (dof := images - spectra.shape[1]) < 1:
            break
        projector = _complement_projector(spectra)
        templates = projector @ peaks
        templates = (templates / np.maximum(np.linalg.norm(templates, axis=0), 1e-2)).astype(
            np.float32
        )
        residuals = windows @ projector.astype(np.float32)
        # Wilson and Hilferty's cube root makes a sum of squares comparable with a normal score.
        variance = 2 / (9 * dof)
        scores = (
            np.cbrt(np.einsum("wi,wi->w", residuals, residuals) / dof) - 1 + variance
        ) / variance**0.5
        for start in range(0, len(residuals), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            scores[part] = np.maximum(scores[part], np.abs(residuals[part] @ templates).max(axis=1))
        if scores.max() <= limit:
            break
        spectra = np.column_stack([spectra, residuals[scores.argmax()]])
        windows = windows[scores > limit - 1]
    return spectra


def _complement_projector(
    spectra: Float[np.ndarray, "image component"],
) -> Float[np.ndarray, "image image"]:
    """The projector onto the orthogonal complement of these spectra."""
    span = np.linalg.qr(spectra)[0]
    return np.eye(len(span)) - span @ span.T


def _binned(values: Float[np.ndarray, "slice ..."]) -> Float[np.ndarray, "slice ..."]:
    """Sums over disjoint squares of 2 × 2 voxels, along axes 1 and 2."""
    odd = [(0, n % 2 * (axis in (1, 2))) for axis, n in enumerate(values.shape)]
    values = np.pad(values, odd) if np.any(odd) else values
    values = values[:, ::2] + values[:, 1::2]
    return values[:, :, ::2] + values[:, :, 1::2]


def _sliding_sums(values: Float[np.ndarray, "slice ..."]) -> Float[np.ndarray, "slice ..."]:
    """Sums over all overlapping squares of 2 × 2 voxels, along axes 1 and 2."""
    values = values[:, 1:] + values[:, :-1]
    return values[:, :, 1:] + values[:, :, :-1]


def _whitened(
    total: Float[np.ndarray, "slice height width image"],
    precision: Float[np.ndarray, "slice height width"],
    gain: float,
) -> Float[np.ndarray, "row image"]:
    """The precision-weighted sums inside the object, scaled to a noise variance of 1."""
    rows = total[precision > 0]
    rows /= np.sqrt(gain * precision[precision > 0])[:, None]
    return rows

"""Principal components and the multilinear SVD, at the ranks that the noise allows."""

import math

import numpy as np
from scipy.ndimage import distance_transform_edt

from autoprotocol.denoising.components import gram_of
from autoprotocol.denoising.stack import Stack, local_mean


def by_pca(stack: Stack) -> np.ndarray:
    basis = _spectra(stack)
    return stack.images @ basis @ basis.T


def by_mlsvd(stack: Stack) -> np.ndarray:
    """Truncated along the images, then along the height and the width of each slice."""
    basis, inside = _spectra(stack), stack.inside
    planes = stack.images @ basis
    smooth = local_mean(planes, inside, 2)
    for index in np.flatnonzero(inside.any(axis=(1, 2))):
        plane, own = planes[index], inside[index]
        # A mask's edge is of high rank, so the slice is continued smoothly beyond it.
        nearest = tuple(distance_transform_edt(~own, return_distances=False, return_indices=True))
        plane[~own] = smooth[index][nearest][~own]
        variance = stack.gain(math.inf) / np.median(stack.precision[index][own])
        for view in (plane, plane.swapaxes(0, 1)):
            rows = view.reshape(len(view), -1).T / variance**0.5
            kept = _strong(rows, own.mean())
            view[...] = np.tensordot(kept @ kept.T, view, 1)
    return planes @ basis.T


def _spectra(stack: Stack) -> np.ndarray:
    inside = stack.inside
    return _strong(stack.images[inside] * np.sqrt(stack.precision[inside])[:, None])


def _strong(rows: np.ndarray, variance: float = 1.0) -> np.ndarray:
    """The right singular vectors above Gavish and Donoho's (2014) optimal threshold."""
    energies, directions = np.linalg.eigh(gram_of(rows))
    ratio = min(rows.shape) / max(rows.shape)
    factor = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    rank = max(int(np.count_nonzero(energies > factor * max(rows.shape) * variance)), 1)
    return directions[:, -rank:].astype(np.float32)

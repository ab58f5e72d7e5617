"""Principal components and the multilinear SVD, at the ranks that the noise allows."""

import math

import numpy as np
from jaxtyping import Float
from scipy.ndimage import distance_transform_edt

from autoprotocol.denoising.components import gram_of
from autoprotocol.denoising.stack import Stack, local_mean


def by_pca(stack: Stack) -> Float[np.ndarray, "slice height width image"]:
    """Project each voxel's spectrum onto the principal components that rise above the noise."""
    basis = _spectral_basis(stack)
    return stack.images @ basis @ basis.T


def by_mlsvd(stack: Stack) -> Float[np.ndarray, "slice height width image"]:
    """Truncate the SVD along the images, then along the height and the width of each slice."""
    basis = _spectral_basis(stack)
    inside = stack.inside
    planes = stack.images @ basis
    smooth = local_mean(planes, inside, 2)
    for index in np.flatnonzero(inside.any(axis=(1, 2))):
        plane = planes[index]
        mask = inside[index]
        # A mask's edge is of high rank, so the slice is continued smoothly beyond it.
        nearest = tuple(distance_transform_edt(~mask, return_distances=False, return_indices=True))
        plane[~mask] = smooth[index][nearest][~mask]
        variance = stack.gain(math.inf) / np.median(stack.precision[index][mask])
        for view in (plane, plane.swapaxes(0, 1)):
            rows = view.reshape(len(view), -1).T / variance**0.5
            kept = _signal_subspace(rows, mask.mean())
            view[...] = np.tensordot(kept @ kept.T, view, 1)
    return planes @ basis.T


def _spectral_basis(stack: Stack) -> Float[np.ndarray, "image rank"]:
    inside = stack.inside
    return _signal_subspace(stack.images[inside] * np.sqrt(stack.precision[inside])[:, None])


def _signal_subspace(
    rows: Float[np.ndarray, "row column"], variance: float = 1.0
) -> Float[np.ndarray, "column rank"]:
    """The right singular vectors above Gavish and Donoho's (2014) optimal threshold."""
    energies, directions = np.linalg.eigh(gram_of(rows))
    ratio = min(rows.shape) / max(rows.shape)
    factor = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    rank = max(int(np.count_nonzero(energies > factor * max(rows.shape) * variance)), 1)
    return directions[:, -rank:].astype(np.float32)

"""Refining the coil sensitivities, once images have been fitted.

Sensitivities from blurred images are off by some percent, which at the centre of k-space is well
above the noise. The correction is smooth and the same in every frame, so it cannot hide motion or a
wrong kinetic model.
"""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter
from scipy.sparse.linalg import LinearOperator, cg

from autoprotocol.kspace.encoding import Encoding, KSpace, fourier

_SMOOTHING_VOXELS = 1.5
_ITERATIONS = 12


def recalibrated(encoding: Encoding, images: Float[np.ndarray, "frame voxel"]) -> KSpace:
    """The same data, with the sensitivities that best fit them (Ying and Sheng 2007).

    Args:
        encoding: A `KSpace`.
        images: The fitted images, which are held fixed.
    """
    assert isinstance(encoding, KSpace)
    frames = encoding.frames
    coils = encoding.coils
    mask = encoding.mask
    plans = [fourier(x.points, mask.shape, len(coils)) for x in frames]
    full_images = encoding.on_grid(images)

    def smoothed(maps: np.ndarray) -> np.ndarray:
        return gaussian_filter(maps, _SMOOTHING_VOXELS, mode="constant", axes=(1, 2))

    def correction(flat: np.ndarray) -> np.ndarray:
        return smoothed(flat.reshape(coils.shape)).astype(np.complex64)

    def gradient(sensitivities: np.ndarray, with_data: bool) -> np.ndarray:
        total = np.zeros_like(coils)
        for plan, image, frame in zip(plans, full_images, frames):
            residual = plan.execute(sensitivities * image).reshape(len(coils), -1)
            total += image * plan.execute_adjoint(residual - with_data * frame.samples)
        return smoothed(total).ravel()

    normal = LinearOperator(
        (coils.size,) * 2, lambda x: gradient(correction(x), False), dtype=np.complex64
    )
    step = cg(normal, -gradient(coils, True), maxiter=_ITERATIONS)[0]
    return KSpace(frames, coils + correction(step), mask)

"""Which voxels hold an object."""

import numpy as np
from jaxtyping import Bool, Float

_DIMMEST = 0.1  # of a bright voxel; dimmer ones have ten times the noise that was trained for


def foreground(
    level: Float[np.ndarray, " voxel"], relative_noise: float
) -> Bool[np.ndarray, " voxel"]:
    """Voxels whose RMS over the images stands clear of ghosts and of Rayleigh noise.

    `relative_noise` is the noise divided by a typical tissue's RMS. A bright voxel is the median
    by signal energy, which stays in the object however much of the image is empty.
    """
    ordered = np.sort(level[level > 0])
    if not ordered.size:
        return np.zeros(level.shape, bool)
    energy = np.cumsum(ordered**2)
    bright = ordered[np.searchsorted(energy, energy[-1] / 2)]
    return level > bright * np.clip(3 * relative_noise, _DIMMEST, 0.5)

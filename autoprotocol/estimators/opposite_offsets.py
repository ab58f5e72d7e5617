"""A two-pool dictionary, corrected for the semisolid pool by the image at the opposite offset.

After Zhou et al. (2018). The reference image's attenuation, beyond what the two
pools give, is put on the entry's labelled image too. That is one unknown scale for each pair.
"""

import numpy as np
from jaxtyping import Float

from autoprotocol.errors import InputError
from autoprotocol.schedule.record import Schedule


def paired_scales(schedule: Schedule) -> Float[np.ndarray, "image scale"]:
    """Images that differ only in their offset's sign share a scale, and so do unsaturated ones."""
    is_on = schedule.is_saturated
    settings = np.transpose(schedule._replace(offset_ppm=np.abs(schedule.offset_ppm)))
    groups = np.unique(np.round(settings, 3) * is_on[:, None], axis=0, return_inverse=True)[1]
    scales = np.equal.outer(groups, np.unique(groups))
    above, below = ((sign * schedule.offset_ppm > 0) & is_on for sign in (1, -1))
    if not ((above @ scales) & (below @ scales)).any():
        raise InputError(
            "the zhou match needs pairs of images that differ only in their offset's sign, and "
            "this run's schedule has none. Use the dot-product match."
        )
    return scales.astype(np.float32)

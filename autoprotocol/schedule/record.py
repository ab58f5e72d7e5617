"""The schedule: five values for each image."""

from typing import NamedTuple

import numpy as np

from autoprotocol.units import Values

MAX_IMAGES = 1000
PHYSICAL_RANGE = {
    "b1_ut": (0.0, 100.0),
    "tsat_s": (0.0, 100.0),
    "offset_ppm": (-2000.0, 2000.0),
    "flip_deg": (0.0, 180.0),
    "trec_s": (0.0, 100.0),
}
"""Beyond these, a value is taken for a mistake of units."""


class Schedule(NamedTuple):
    """A pytree of arrays over images. TR is `tsat_s + trec_s`."""

    b1_ut: Values
    tsat_s: Values
    offset_ppm: Values
    flip_deg: Values
    trec_s: Values

    @property
    def images(self) -> int:
        return self.b1_ut.shape[-1]

    @property
    def is_saturated(self) -> np.ndarray:
        """For each image."""
        return np.asarray((self.b1_ut > 0) & (self.tsat_s > 0))


def unphysical(schedule: Schedule) -> tuple[int, str] | None:
    """The first image with a value that no scan has, and that value in words."""
    for field, values in schedule._asdict().items():
        low, high = PHYSICAL_RANGE[field]
        for index in np.flatnonzero(~((values >= low) & (values <= high)))[:1]:
            hint = " TR must be at least Tsat." if field == "trec_s" else ""
            return index, f"{field} comes to {values[index]:g}, outside {low:g} to {high:g}.{hint}"
    return None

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
    """Five values for each image, as a pytree of arrays, (image,). TR is `tsat_s + trec_s`."""

    b1_ut: Values
    """The saturation's RMS amplitude during one pulse."""
    tsat_s: Values
    """The length of the saturation, with the gaps of a train, or of another preparation."""
    offset_ppm: Values
    """The saturation's frequency, from water's."""
    flip_deg: Values
    """The readout's flip angle."""
    trec_s: Values
    """The rest of the image's time: the readout, other blocks and the recovery."""

    def rows(self, which: slice | np.ndarray) -> Schedule:
        """The schedule of some of the images.

        Args:
            which: A slice, or their indices.
        """
        return Schedule(*(field[which] for field in self))

    @property
    def images(self) -> int:
        """The number of images."""
        return self.b1_ut.shape[-1]

    @property
    def is_saturated(self) -> np.ndarray:
        """Whether each image has a saturation."""
        return np.asarray((self.b1_ut > 0) & (self.tsat_s > 0))


def unphysical(schedule: Schedule) -> tuple[int, str] | None:
    """Find the first image with a value that no scan has. Return its index and a message."""
    for field, values in schedule._asdict().items():
        low, high = PHYSICAL_RANGE[field]
        for index in np.flatnonzero(~((values >= low) & (values <= high)))[:1].tolist():
            hint = " TR must be at least Tsat." if field == "trec_s" and values[index] < 0 else ""
            return index, f"{field} comes to {values[index]:g}, outside {low:g} to {high:g}.{hint}"
    return None

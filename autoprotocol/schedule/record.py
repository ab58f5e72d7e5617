"""The schedule: five values for each image."""

from typing import NamedTuple

from autoprotocol.units import Values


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
    def time_s(self) -> Values:
        return self.tsat_s.sum() + self.trec_s.sum()

    @property
    def b1_rms_ut(self) -> Values:
        """Root mean square of the saturation's B1 over the whole scan."""
        return ((self.b1_ut**2 * self.tsat_s).sum() / self.time_s) ** 0.5

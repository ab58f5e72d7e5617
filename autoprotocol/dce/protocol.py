"""How a dynamic scan was acquired."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Protocol(NamedTuple):
    """The acquisition, and the dose and properties of the contrast agent."""

    time_s: Float[np.ndarray, " frame"]
    """The middle of each frame."""
    flip_deg: Float[np.ndarray, " frame"]
    tr_s: float
    relaxivity: float
    """The agent's r1, in 1/s per mM."""
    hematocrit: float
    dose: float
    """In mmol/kg."""
    measured_input: tuple[Float[np.ndarray, " row"], Float[np.ndarray, " row"]] | None = None
    """Times in s and the arterial plasma's concentration in mM, in place of a fitted function."""

    def since(self, origin_s: float) -> Protocol:
        """The same protocol, with all its times counted from `origin_s`."""
        table = self.measured_input and (self.measured_input[0] - origin_s, self.measured_input[1])
        return self._replace(time_s=self.time_s - origin_s, measured_input=table)

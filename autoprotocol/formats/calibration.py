"""A user's table of pH against exchange rate."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.interpolate import make_interp_spline

from autoprotocol.errors import InputError
from autoprotocol.formats.columns import TableFile
from autoprotocol.formats.headings import Column

_PH = Column("pH", "p ?h", {}, is_unitless=True)
_RATE = Column(
    "k",
    "k(?: ?(?:ex|sw|ba?))?|(?:exchange )?rates?|exchange",
    {"1/s": 1, "Hz": 1, "kHz": 1e-3, "1/ms": 1e-3, "1/min": 60},
)
_REMEDY = "Give two or more rows of pH (0 to 14) and k in 1/s, which rises with it."


def read_calibration(
    path: Path,
) -> Callable[[Float[np.ndarray, "*voxel"]], Float[np.ndarray, "*voxel"]]:
    """Read a table of pH and exchange rate.

    Base catalysis gives k = k₀ + kb·10^pH, so 10^pH is linear in k between and beyond the rows.

    Returns:
        A function from rates in 1/s to pH, of any shape. A rate too slow for any pH gives NaN.
    """
    values = TableFile(path, (_PH, _RATE), _REMEDY).read((_PH, _RATE)).values
    order = np.argsort(values[_PH.name])
    ph = values[_PH.name][order]
    k_hz = values[_RATE.name][order]
    if len(ph) < 2 or ph[0] < 0 or ph[-1] > 14 or min(*np.diff(ph), *np.diff(k_hz)) <= 0:
        raise InputError(
            f"{path}: from pH {ph[0]:g} to {ph[-1]:g}, k goes from {k_hz[0]:g} to {k_hz[-1]:g}. "
            f"{_REMEDY}"
        )
    line = make_interp_spline(k_hz, 10**ph, k=1)

    def ph_of(rates_hz: Float[np.ndarray, "*voxel"]) -> Float[np.ndarray, "*voxel"]:
        base = line(rates_hz)
        return np.log10(np.where(base > 0, base, np.nan)).astype(np.float32)

    return ph_of

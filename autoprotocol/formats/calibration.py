"""A user's table of pH against exchange rate."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline

from autoprotocol.errors import InputError
from autoprotocol.formats.cells import read_columns


def read_calibration(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """From rates to pH. Base catalysis gives k = k₀ + kb·10^pH, so 10^pH is linear between rows."""
    headings, table = read_columns(path, "pH, and k in 1/s")
    is_ph_last = [x.lower() for x in headings[1:]] == ["ph"]
    ph, k_hz = table.T[::-1] if is_ph_last else table.T
    ph, k_hz = ph[np.argsort(ph)], k_hz[np.argsort(ph)]
    if len(ph) < 2 or ph[0] < 0 or ph[-1] > 14 or min(*np.diff(ph), *np.diff(k_hz)) <= 0:
        raise InputError(
            f"{path}: give two or more rows of pH (0 to 14) and k in 1/s, which rises with it."
        )
    line = make_interp_spline(k_hz, 10**ph, k=1)

    def ph_of(rates_hz: np.ndarray) -> np.ndarray:
        base = line(rates_hz)
        return np.log10(np.where(base > 0, base, np.nan)).astype(np.float32)

    return ph_of

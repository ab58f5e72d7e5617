"""Users write µT and ppm; equations see rad/s. Every conversion is here."""

# ruff: noqa: UP047  (one constrained type variable serves all conversions)

import math
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import jax

type Values = jax.Array | np.ndarray
"""An array of either kind: NumPy's at the edges, JAX's inside the graph."""

_T = TypeVar("_T", float, "jax.Array", np.ndarray, Values)

GAMMA_HZ_PER_UT = 42.5764
GAMMA_RAD_S_PER_UT = 2 * math.pi * GAMMA_HZ_PER_UT
WATER_PROTONS_MM = 110_000.0


def namespace(*arrays: Values | float) -> Any:
    """`jax.numpy` if any of these arrays is JAX's, and otherwise NumPy."""
    others = (x for x in arrays if not isinstance(x, np.ndarray | np.generic | float | int))
    return next((x.__array_namespace__() for x in others), np)


def ut_to_rad_s(b1_ut: _T) -> _T:
    """Convert an RF amplitude to ω1 = γ B1."""
    return b1_ut * GAMMA_RAD_S_PER_UT


def ppm_to_rad_s(offset_ppm: _T, b0_t: float) -> _T:
    """Convert a frequency offset, at a field in T."""
    return offset_ppm * (b0_t * GAMMA_RAD_S_PER_UT)  # 1 ppm of 1 T is 1 µT


def deg_to_rad(angle_deg: _T) -> _T:
    """Convert an angle."""
    return angle_deg * (math.pi / 180)


def rad_s_to_hz(rate_rad_s: _T) -> _T:
    """Convert an angular frequency to cycles per second."""
    return rate_rad_s / (2 * math.pi)


def hz_to_rad_s(rate_hz: _T) -> _T:
    """Convert cycles per second to an angular frequency."""
    return rate_hz * (2 * math.pi)


def mhz_to_t(frequency_mhz: float) -> float:
    """The field at which protons have this Larmor frequency."""
    return frequency_mhz / GAMMA_HZ_PER_UT


def t_to_mhz(b0_t: float) -> float:
    """The Larmor frequency of protons at this field."""
    return b0_t * GAMMA_HZ_PER_UT


def mm_to_fraction(concentration_mm: _T, protons: float) -> _T:
    """A solute's exchanging protons divided by water's, given how many a molecule has."""
    return concentration_mm * (protons / WATER_PROTONS_MM)

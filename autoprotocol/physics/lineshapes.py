"""Absorption lineshapes, which set how fast RF saturates a semisolid pool."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.kernels import PerVoxel, chebyshev_series
from autoprotocol.physics.pools import Tissue

_DOMAIN = (1e-7, 10.0)  # of offset × T2; the super-Lorentzian is below 1e-23 beyond


def absorption(tissue: Tissue, offset: PerVoxel) -> Float[Array, "*#voxel"]:
    """π g(Δ), where g is the semisolid pool's lineshape, of unit area.

    RF saturates the pool at the rate ω1² π g(Δ), as long as ω1 T2 ≪ 1.

    Args:
        tissue: The voxels.
        offset: The RF's frequency offset in rad/s. Δ is its distance from the pool's shift.

    Returns:
        π g(Δ) in s, or 0 if there is no semisolid pool.
    """
    if (pool := tissue.semisolid) is None or tissue.lineshape is None:
        return jnp.zeros(())
    t2_s = 1 / pool.r2_hz
    line = _LINESHAPES[tissue.lineshape](
        (pool.shift_rad_s - offset) * t2_s, tissue.ppm_rad_s * t2_s
    )
    return math.pi * t2_s * line


def _lorentzian(x: Array, _ppm: Array) -> Array:
    return (1 / math.pi) / (1 + x**2)


def _gaussian(x: Array, _ppm: Array) -> Array:
    return jnp.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def _super_lorentzian(x: Array, ppm: Array) -> Array:
    """G(x) = √(2/π) ∫₀¹ exp(-2 (x/c)²) / |c| du, with c = 3u² - 1.

    G diverges at 0, so within 1 ppm a parabola of the same value and slope stands in for |x|.
    """
    x = jnp.where(jnp.abs(x) < ppm, (x**2 + ppm**2) / (2 * ppm), jnp.abs(x))
    t = _to_chebyshev_interval(jnp.clip(x, *_DOMAIN), jnp.log)
    coefficients = _chebyshev_coefficients(degree=88 if x.dtype == jnp.float64 else 40)
    return jnp.exp(chebyshev_series(coefficients, t) - x**2 / 2)


def _to_chebyshev_interval(x: PerVoxel, log: Callable[[Any], Any]) -> Any:
    """Map the domain to [-1, 1], with the finest resolution near x = 1, where the line bends."""
    low, high = (math.log(end) + 20 * end / (1 + end) for end in _DOMAIN)
    return (2 * (log(x) + 20 * x / (1 + x)) - low - high) / (high - low)


@functools.cache
def _chebyshev_coefficients(degree: int) -> list[float]:
    """log G(x) + x²/2 as a series, which is far cheaper than a quadrature per voxel."""
    nodes, weights = np.polynomial.legendre.leggauss(600)
    # u runs away from the magic angle on each side, on a log scale that resolves the peak there.
    magic = 1 / math.sqrt(3)
    step = np.exp(12 * (nodes - 1))
    distance = np.concatenate([-magic * step, (1 - magic) * step])
    du = 12 * np.tile(weights, 2) * np.abs(distance)
    c = np.abs(3 * distance * (2 * magic + distance))

    grid = np.geomspace(*_DOMAIN, 4000)
    x = np.interp(
        np.polynomial.chebyshev.chebpts1(2 * degree), _to_chebyshev_interval(grid, np.log), grid
    )
    smooth = np.log(math.sqrt(2 / math.pi) * np.exp(x[:, None] ** 2 * (0.5 - 2 / c**2)) / c @ du)
    return np.polynomial.chebyshev.chebfit(
        _to_chebyshev_interval(x, np.log), smooth, degree
    ).tolist()


_LINESHAPES: dict[str, Callable[[Array, Array], Array]] = {
    "lorentzian": _lorentzian,
    "gaussian": _gaussian,
    "super-lorentzian": _super_lorentzian,
}

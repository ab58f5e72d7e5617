"""How fast RF saturates a semisolid pool."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from autoprotocol.physics.kernels import chebyshev_series
from autoprotocol.physics.pools import Tissue

_DOMAIN = (1e-7, 10.0)  # of offset × T2; the super-Lorentzian is below 1e-23 beyond


def absorption(tissue: Tissue, offset: Any) -> Array:
    """π g(Δ) for a line g of unit area, or 0 with no semisolid pool.

    RF saturates the pool at ω1² times this, while ω1 T2 ≪ 1.
    """
    if (pool := tissue.semisolid) is None or tissue.lineshape is None:
        return jnp.zeros(())
    t2_s = 1 / pool.r2_hz
    line = _LINES[tissue.lineshape]((pool.shift_rad_s - offset) * t2_s, tissue.ppm_rad_s * t2_s)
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
    t = _stretched(jnp.clip(x, *_DOMAIN), jnp.log)
    coefficients = _chebyshev_coefficients(degree=88 if x.dtype == jnp.float64 else 40)
    return jnp.exp(chebyshev_series(coefficients, t) - x**2 / 2)


def _stretched(x: Any, log: Callable[[Any], Any]) -> Any:
    """The domain mapped to [-1, 1], with most room near x = 1, where the line bends."""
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
    x = np.interp(np.polynomial.chebyshev.chebpts1(2 * degree), _stretched(grid, np.log), grid)
    smooth = np.log(math.sqrt(2 / math.pi) * np.exp(x[:, None] ** 2 * (0.5 - 2 / c**2)) / c @ du)
    return np.polynomial.chebyshev.chebfit(_stretched(x, np.log), smooth, degree).tolist()


_LINES: dict[str, Callable[[Array, Array], Array]] = {
    "lorentzian": _lorentzian,
    "gaussian": _gaussian,
    "super-lorentzian": _super_lorentzian,
}

"""The noise of a magnitude image. Importing this module does not import JAX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.units import namespace

if TYPE_CHECKING:
    from jax import Array
    from jaxtyping import Float

    from autoprotocol.units import Values

# Rational functions of t = (s/σ)², lowest power first, with the exact limits at 0 and infinity.
# They replace Bessel functions, which are slow and lose all digits in float32 at a high SNR.
_MEAN_EXCESS = (  # (E[m]² - s²) / σ² - 1, to 3e-5
    (np.pi / 2 - 1, 0.0317394275, 0.00587327365, 0.000694646970),
    (1.0, 0.431030477, 0.0881491152, 0.00964657688, 0.00138929394),
)
_INFORMATION_OVER_T = (  # σ² I(s) / t, to a relative 1e-4
    (1.0, 2.42765121, 0.535786616, 0.142891472),
    (1.0, 3.43009806, 2.69365006, 0.608848434, 0.142891472),
)
_GAUSSIAN_T = 1e4  # above this, neither function differs from its limit by more than 5e-5
_WEAK_T = 200  # above this, the mean's excess is 1/(2t)
_INVERSE_ITERATIONS = 12


@dataclass(frozen=True)
class RicianNoise:
    """The magnitude m = |s + n₁ + i·n₂| of a signal s, where n₁ and n₂ are normal.

    Methods take NumPy or JAX arrays of any shape, and return the same kind.

    Attributes:
        sd: σ, the standard deviation of each channel, in the signals' unit. Simulated signals are
            divided by that of a fully relaxed 90° image. An array must broadcast with the signals.
    """

    sd: Any

    def __post_init__(self) -> None:
        if isinstance(self.sd, int | float) and not 0 <= self.sd < np.inf:
            raise InputError(f"the noise's sd is {self.sd:g}. Give a finite value from 0 up.")

    def sample(self, key: Array, signals: Float[Values, "*shape"]) -> Float[Array, "*shape"]:
        """Draw one magnitude for each signal.

        Args:
            key: A JAX random key.
            signals: Free of noise, in the unit of `sd`.
        """
        import jax

        real, imaginary = self.sd * jax.random.normal(key, (2, *signals.shape), signals.dtype)
        return jax.numpy.sqrt((signals + real) ** 2 + imaginary**2)

    def mean(self, signals: Float[Values, "*shape"]) -> Any:
        """The expected magnitude: σ√(π/2) without a signal, and √(s² + σ²) with a strong one.

        Args:
            signals: Free of noise, in the unit of `sd`.
        """
        squares = signals * signals
        variance = self.sd**2
        return (squares + variance * (1 + _mean_excess(squares / variance))) ** 0.5

    def variance(self, signals: Float[Values, "*shape"]) -> Any:
        """The magnitude's variance: σ²(2 - π/2) without a signal, and σ² with a strong one.

        Args:
            signals: Free of noise, in the unit of `sd`.
        """
        return self.sd**2 * (1 - _mean_excess((signals / self.sd) ** 2))

    def signal_of_mean(self, means: Float[Values, "*shape"]) -> Any:
        """Invert `mean`. A magnitude below the noise floor gives 0.

        Args:
            means: Expected magnitudes, in the unit of `sd`.
        """
        xp = namespace(means)
        biased = (means / self.sd) ** 2 - 1
        if not isinstance(biased, np.ndarray):
            return self.sd * xp.sqrt(_unbiased(biased))
        # A volume has many values, and most are far above the noise.
        t = biased - 0.5 / np.maximum(biased, 1)
        is_weak = biased < _WEAK_T
        t[is_weak] = _unbiased(biased[is_weak])
        return self.sd * np.sqrt(t)

    def fisher_weight(self, signals: Float[Values, "*shape"]) -> Any:
        """The square root of the Fisher information that a magnitude holds about its signal.

        It is 1/σ for a strong signal, and falls to 0 as the signal sinks into the noise. Multiply
        the signals' Jacobian by it to get a factor of the parameters' Fisher matrix.

        Args:
            signals: Free of noise, in the unit of `sd`.
        """
        xp = namespace(signals)
        snr = xp.minimum(signals / self.sd, _GAUSSIAN_T**0.5)
        return snr * xp.sqrt(_rational(_INFORMATION_OVER_T, snr**2)) / self.sd


def _unbiased(biased: Values) -> Any:
    """Solve t + `_mean_excess`(t) = `biased` for t ≥ 0, by fixed-point iteration."""
    xp = namespace(biased)
    t = xp.maximum(biased, 0)
    for _ in range(_INVERSE_ITERATIONS):
        t = xp.maximum(biased - _rational(_MEAN_EXCESS, xp.minimum(t, _GAUSSIAN_T)), 0)
    return t


def _mean_excess(t: Values) -> Any:
    if not isinstance(t, np.ndarray) or not t.ndim:
        return _rational(_MEAN_EXCESS, namespace(t).minimum(t, _GAUSSIAN_T))
    # Fits spend time here, and most of their signals are far above the noise.
    excess = 0.5 / np.maximum(t, 1)
    is_weak = t < _WEAK_T
    excess[is_weak] = _rational(_MEAN_EXCESS, t[is_weak])
    return excess


def _rational(coefficients: Sequence[Sequence[float]], t: Values) -> Any:
    def horner(terms: Sequence[float]) -> Any:
        return terms[0] + t * horner(terms[1:]) if terms[1:] else terms[0]

    return horner(coefficients[0]) / horner(coefficients[1])

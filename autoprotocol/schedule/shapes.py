"""The shapes of RF pulses."""

import functools
import hashlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float
from numpy.typing import ArrayLike

SAMPLES = 100
MAX_SAMPLES = 500
STRETCHES = 12
SLICE_TIME_BANDWIDTH = 4
_FAINTEST_END = 1e-5  # of the peak; readers of a file drop zeros there, which shortens the pulse


class Samples(NamedTuple):
    """A shape as a user gives it, at any scale."""

    amplitude: tuple[float, ...]
    phase_deg: tuple[float, ...]

    @property
    def values(self) -> np.ndarray:
        return np.multiply(self.amplitude, np.exp(1j * np.radians(self.phase_deg)))


class Shape:
    """A pulse's envelope: constant steps whose RMS over time is 1.

    The model and the exported files play these very steps.

    Args:
        values: One for each step. A complex value holds the amplitude and the phase.
        shares: Each step's share of the pulse's duration. By default they are equal.
        detail: How many constant stretches the analytical solver plays in their place.
    """

    def __init__(
        self, values: ArrayLike, shares: ArrayLike | None = None, detail: int = STRETCHES
    ) -> None:
        self.values: Complex[np.ndarray, " step"] = np.array(values, complex)
        weights = np.ones(len(self.values)) if shares is None else np.array(shares, float)
        self.shares: Float[np.ndarray, " step"] = weights / weights.sum()
        self.detail = detail
        contents = self.values.tobytes() + self.shares.tobytes()
        self._identity = f"Shape({hashlib.sha256(contents).hexdigest()[:24]}, {detail})"

    def __repr__(self) -> str:
        return self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self._identity == other._identity

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, samples: ArrayLike) -> Shape:
        """Scale samples of equal length to an RMS of 1.

        Args:
            samples: Real or complex, at any scale.
        """
        values = np.array(samples, complex)
        floor = _FAINTEST_END * np.abs(values).max()
        values[[0, -1]] = np.where(np.abs(values[[0, -1]]) < floor, floor, values[[0, -1]])
        return cls((values / np.sqrt(np.mean(np.abs(values) ** 2))).round(12))

    @functools.cached_property
    def peak(self) -> float:
        """The largest magnitude."""
        return float(np.abs(self.values).max())

    @functools.cached_property
    def mean(self) -> float:
        """The mean magnitude."""
        return float(np.abs(self.values) @ self.shares)

    @functools.cached_property
    def complex_area(self) -> complex:
        """The mean value, with its phase."""
        return complex(self.values @ self.shares)

    @property
    def area(self) -> float:
        """The flip angle on resonance, divided by that of a block pulse of the same RMS."""
        return abs(self.complex_area)

    @property
    def is_uniform(self) -> bool:
        """Whether all steps have the same length."""
        return bool(np.ptp(self.shares) < 1e-12)

    @functools.cached_property
    def is_phase_modulated(self) -> bool:
        """Whether the steps differ in phase by other than 180°, so that its sign matters."""
        power = np.abs(self.values) ** 2 @ self.shares
        return bool(abs(self.values**2 @ self.shares) < power - 1e-6)

    def resampled(self, steps: int) -> Complex[np.ndarray, " step"]:
        """The values of this many steps of equal length, with the same area.

        Args:
            steps: How many.
        """
        return averaged(self.values, self.shares, steps)

    def coarsened(self, steps: int) -> Shape:
        """The shape itself, or if it has more than this many steps, their averages.

        Args:
            steps: The most that the result may have.
        """
        return self if len(self) <= steps else _coarsened(self, steps)

    def stretches(self, count: int = STRETCHES) -> Float[np.ndarray, " stretch"]:
        """A few signed amplitudes that stand for steps of equal length, with the same power.

        Args:
            count: The most that are returned.
        """
        values = np.abs(self.values) * np.where(self.values.real < 0, -1, 1)
        if len(values) <= count:
            return values
        middles = (np.arange(count) + 0.5) * len(values) / count - 0.5
        sizes = np.interp(middles, np.arange(len(values)), values)
        return sizes / max(np.sqrt(np.mean(sizes**2)), 1e-9)


@functools.lru_cache(maxsize=256)
def _coarsened(shape: Shape, steps: int) -> Shape:
    return Shape(shape.resampled(steps))


BLOCK = Shape((1,))

ENVELOPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda t: np.cos(np.pi * t) ** 2 * np.exp(-np.pi * (0.2 * t) ** 2),
    "sinc-gauss": lambda t: np.sinc(2 * t) * np.exp(-2 * t**2),
    "slice": lambda t: np.cos(np.pi * t) ** 2 * np.sinc(SLICE_TIME_BANDWIDTH * t),
}
"""Functions of the time t, which runs from -½ to ½."""


def named_shape(name: str, steps: int) -> Shape:
    """One of the `ENVELOPES`, sampled at the centres of this many steps."""
    return Shape.of(ENVELOPES[name]((np.arange(steps) - (steps - 1) / 2) / steps))


def shape_name(shape: Shape) -> str:
    """Its name among the `ENVELOPES`, or else "block" or "shaped"."""
    names = {named_shape(name, len(shape)): name for name in ENVELOPES} | {BLOCK: "block"}
    return names.get(shape, "shaped")


def averaged(values: np.ndarray, durations: np.ndarray, steps: int) -> np.ndarray:
    """Resample constant steps of these durations to equal ones with the same area."""
    edges = np.append(0, np.cumsum(durations))
    area = np.append(0, np.cumsum(values * durations))
    grid = np.linspace(0, edges[-1], steps + 1)
    return np.diff(np.interp(grid, edges, area)) / np.diff(grid)


def whole_steps(wanted: int, duration_s: float, rf_raster_s: float) -> int:
    """The nearest count from `wanted` up whose steps are whole ticks of the RF raster."""
    ticks = max(round(duration_s / rf_raster_s), 1)
    return next(n for n in itertools.count(min(wanted, ticks)) if ticks % n == 0)

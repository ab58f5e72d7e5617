"""The distribution of one quantity, and its map to the unit interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, Self

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.units import Values, namespace

type Numbers = float | Values
"""A number, or a NumPy or JAX array of any shape."""

_NORMAL_CUTOFF_SD = 3


@dataclass(frozen=True)
class Interval:
    """A range, mapped to [0, 1] linearly or logarithmically.

    Methods take numbers, NumPy arrays or JAX arrays, in the quantity's own unit.
    """

    low: float
    high: float

    @property
    def is_log(self) -> bool:
        """Whether the map to [0, 1] is logarithmic."""
        return False

    @property
    def width(self) -> float:
        """The high end minus the low end; 0 for a fixed value."""
        return self.high - self.low

    def at(self, coordinate: Numbers) -> Any:
        """The value at a coordinate, where 0 is the low end and 1 the high end."""
        if self.is_log:
            return self.low * array_namespace(coordinate).exp(coordinate * self._log_ratio)
        return self.low + coordinate * self.width

    def coordinate(self, value: Numbers) -> Any:
        """Invert `at`. Beyond the range it goes on linearly, so a noisy map may be 0 or less."""
        if not self.is_log:
            return (value - self.low) / self.width
        xp = array_namespace(value)
        inside = xp.where(value < self.low, self.low, xp.where(value > self.high, self.high, value))
        return (xp.log(inside / self.low) + (value - inside) / inside) / self._log_ratio

    def derivative(self, value: Numbers) -> Any:
        """The change of the value per unit of the coordinate, at a value in the range."""
        return value * self._log_ratio if self.is_log else self.width

    @property
    def _log_ratio(self) -> float:
        return math.log(self.high / self.low)


@dataclass(frozen=True)
class Distribution(Interval):
    """How one quantity is drawn. `Distribution(low, high)` is uniform; equal ends fix the value.

    Attributes:
        low: The low end of the range, in the quantity's unit.
        high: The high end.
        kind: "log" is uniform in the logarithm.
        mean: Of a normal distribution, before it is truncated to the range.
        sd: Its standard deviation, likewise.
    """

    kind: Literal["uniform", "log", "normal"] = "uniform"
    mean: float = 0.0
    sd: float = 0.0

    def __post_init__(self) -> None:
        for field in ("low", "high", "mean", "sd"):
            object.__setattr__(self, field, float(getattr(self, field)))
        ends = f"[{self.low:g}, {self.high:g}]"
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError(f"{ends} is no range. Give two finite numbers, the lower one first.")
        if self.kind not in ("uniform", "log", "normal"):
            raise InputError(
                f"no distribution is called {self.kind!r}. Use uniform, log or normal."
            )
        if self.kind == "log" and not 0 < self.low < self.high:
            raise InputError(f"{ends} is no log range. Give two different ends above 0.")
        if self.kind == "normal" and not (
            self.sd > 0 and self.width and self.low <= self.mean <= self.high
        ):
            raise InputError(f"a normal distribution needs an sd above 0, and a mean in {ends}.")

    @classmethod
    def log_uniform(cls, low: float, high: float) -> Self:
        """A distribution that is uniform in the logarithm.

        Args:
            low: The low end, above 0, in the quantity's unit.
            high: The high end.
        """
        return cls(low, high, "log")

    @classmethod
    def normal(cls, mean: float, sd: float, low: float = -math.inf, high: float = math.inf) -> Self:
        """A normal distribution, truncated at three standard deviations.

        Args:
            mean: In the quantity's unit, before truncation.
            sd: The standard deviation, likewise.
            low: Where it is truncated below, if that is nearer.
            high: Where it is truncated above, if that is nearer.
        """
        reach = _NORMAL_CUTOFF_SD * abs(sd)
        return cls(max(mean - reach, low), min(mean + reach, high), "normal", mean, sd)

    @property
    def is_log(self) -> bool:
        return self.kind == "log"

    @property
    def middle(self) -> float:
        """The value that is simulated where none is given."""
        if self.kind == "normal":
            return self.mean
        return math.sqrt(self.low * self.high) if self.is_log else self.low + self.width / 2

    @property
    def spread(self) -> float:
        """The standard deviation, which is the error of a guess that has seen no data."""
        if self.kind == "normal":
            a = (self.low - self.mean) / self.sd
            b = (self.high - self.mean) / self.sd
            normal = NormalDist()
            mass = normal.cdf(b) - normal.cdf(a)
            left = normal.pdf(a) / mass
            right = normal.pdf(b) / mass
            return self.sd * math.sqrt(1 + a * left - b * right - (left - right) ** 2)
        if self.is_log:
            mean = self.width / self._log_ratio
            return math.sqrt(max(mean * ((self.low + self.high) / 2 - mean), 0))
        return self.width / math.sqrt(12)

    @property
    def unit_moments(self) -> tuple[float, float]:
        """The centre and the standard deviation of the coordinate."""
        if self.kind == "normal":
            return self.coordinate(self.mean), self.spread / self.width
        return 0.5, 12**-0.5

    def quantile(self, probability: Values) -> Any:
        """The inverse of the cumulative distribution function.

        Args:
            probability: A NumPy or JAX array of any shape, from 0 to 1.
        """
        if self.kind != "normal":
            return self.at(probability)
        low, high = map(NormalDist(self.mean, self.sd).cdf, (self.low, self.high))
        score = special_functions(probability).ndtri(low + probability * (high - low))
        return (self.mean + self.sd * score).clip(self.low, self.high)


@dataclass(frozen=True)
class Summary(Interval):
    """What is known of a quantity that is not drawn by itself. See `Distribution` for the names."""

    kind: Literal["formula", "samples", "classes"]
    middle: float
    spread: float
    has_log_scale: bool = False

    @property
    def is_log(self) -> bool:
        return self.has_log_scale


type Marginal = Distribution | Summary


def array_namespace(*values: Numbers) -> Any:
    """`jax.numpy` if any value is a JAX array, and otherwise NumPy."""
    return namespace(*(value for value in values if not isinstance(value, int | float)))


def special_functions(array: Values) -> Any:
    """`scipy.special`, or JAX's for a JAX array. Both are slow to import, and seldom needed."""
    if array_namespace(array) is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special

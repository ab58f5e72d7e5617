"""What is imaged and what is asked of it, as plain records that `jit` takes as static."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from autoprotocol.schedule.acquisition import Acquisition

SolverName: TypeAlias = Literal["numerical", "analytical", "auto"]


@dataclass(frozen=True)
class Prior:
    """How a parameter is drawn. A fixed value has equal ends; a normal is cut off at the ends."""

    low: float
    high: float
    kind: Literal["uniform", "log", "normal"] = "uniform"
    mean: float = 0.0
    sd: float = 0.0

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        if self.kind == "normal":
            return self.mean
        return math.sqrt(self.low * self.high) if self.kind == "log" else self.low + self.width / 2

    def at(self, place: np.ndarray) -> np.ndarray:
        """The value at a place from 0 to 1 in the range. That of a log range is logarithmic."""
        if self.kind == "log":
            return self.low * (self.high / self.low) ** place
        return self.low + self.width * place

    def place(self, value: Any) -> np.ndarray:
        """The inverse of `at`."""
        if self.kind == "log":
            return np.log(value / self.low) / np.log(self.high / self.low)
        return (value - self.low) / self.width

    @property
    def spread(self) -> float:
        """The standard deviation: the error of a guess that has seen no data."""
        if self.kind == "normal":
            a, b = ((end - self.mean) / self.sd for end in (self.low, self.high))
            normal = NormalDist()
            left, right = (normal.pdf(x) / (normal.cdf(b) - normal.cdf(a)) for x in (a, b))
            return self.sd * math.sqrt(1 + a * left - b * right - (left - right) ** 2)
        if self.kind == "log":
            mean = self.width / math.log(self.high / self.low)
            return math.sqrt(max(mean * ((self.low + self.high) / 2 - mean), 0))
        return self.width / math.sqrt(12)


class PoolLayout(NamedTuple):
    name: str
    lineshape: str | None
    protons: float | None
    """Set if the pool's size is a concentration, not a fraction."""


class KnownMap(NamedTuple):
    """A measured map, and the standard deviations of its two kinds of error."""

    name: str
    relative_error: float = 0.0
    absolute_error: float = 0.0
    correlation: tuple[tuple[str, float], ...] = ()
    """Of its error with other maps' errors."""

    @property
    def is_exact(self) -> bool:
        return not (self.relative_error or self.absolute_error)

    def sd(self, value: Any) -> Any:
        """Of both errors together, for a number or an array of true values."""
        return ((self.relative_error * value) ** 2 + self.absolute_error**2) ** 0.5


@dataclass(frozen=True)
class Model:
    """Parameters are named `<group>.<key>` and are in the user's units."""

    acquisition: Acquisition
    pools: tuple[PoolLayout, ...]
    parameters: tuple[tuple[str, Prior], ...]
    estimate: tuple[str, ...]
    known: tuple[KnownMap, ...]
    noise: float
    m0_known: bool

    @property
    def priors(self) -> dict[str, Prior]:
        return dict(self.parameters)

    @property
    def varying(self) -> tuple[str, ...]:
        return tuple(name for name, prior in self.parameters if prior.width > 0)

    @property
    def nuisances(self) -> tuple[str, ...]:
        """What varies, is not asked for, and is not known exactly."""
        exact = {m.name for m in self.known if m.is_exact}
        return tuple(name for name in self.varying if name not in {*self.estimate, *exact})

    def without(self, pools: Collection[str]) -> "Model":
        def is_kept(parameter: str) -> bool:
            return parameter.rpartition(".")[0] not in pools

        return replace(
            self,
            pools=tuple(pool for pool in self.pools if pool.name not in pools),
            parameters=tuple(entry for entry in self.parameters if is_kept(entry[0])),
            estimate=tuple(filter(is_kept, self.estimate)),
            known=tuple(known for known in self.known if is_kept(known.name)),
        )

    @property
    def error_correlation(self) -> np.ndarray:
        """Between the known maps that have errors, in their order."""
        maps = {m.name: m for m in self.known if not m.is_exact}
        names, matrix = list(maps), np.eye(len(maps))
        for i, known in enumerate(maps.values()):
            for other, value in known.correlation:
                if other in maps:
                    matrix[i, names.index(other)] = matrix[names.index(other), i] = value
        return matrix


_UNITS = {"mm": "mM", "hz": "1/s", "s": "s", "ppm": "ppm"}


def unit_of(parameter: str) -> str:
    return _UNITS.get(parameter.rpartition(".")[2].rpartition("_")[2], "")

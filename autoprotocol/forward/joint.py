"""Quantities that are drawn together: from a table of samples, or from a mixture of classes.

Both turn uniform random numbers into values, in NumPy or in JAX. `selector` picks a row or a class,
and `uniform` holds one more number for each quantity.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from autoprotocol.forward.distributions import (
    Distribution,
    Interval,
    array_namespace,
    special_functions,
)

if TYPE_CHECKING:
    from jaxtyping import Float

    from autoprotocol.units import Values

_BANDWIDTHS = np.geomspace(0.02, 1, 24)
_HELD_OUT_ROWS = 256
_MIN_SCORE_VARIANCE = 1e-6


@dataclass(frozen=True)
class SampleTable:
    """A smoothed bootstrap of a table's rows, which keeps each column's distribution.

    Each value is replaced by the normal score of its rank. A draw is a random row of scores, shrunk
    towards their mean and jittered so that their covariance stays the same (Liu and West 2001). It
    is then mapped back through each column's quantiles. Without the jitter, a network would learn
    the rows by heart.
    """

    columns: tuple[tuple[str, tuple[float, ...]], ...]
    """None of them is constant."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.columns)

    @property
    def ranges(self) -> dict[str, Interval]:
        return {name: Interval(min(column), max(column)) for name, column in self.columns}

    @functools.cached_property
    def rows(self) -> Float[np.ndarray, "row column"]:
        return np.transpose([column for _, column in self.columns])

    def draw(
        self, selector: Float[Values, " voxel"], uniform: Mapping[str, Any]
    ) -> dict[str, Float[Values, " voxel"]]:
        xp = array_namespace(selector)
        special = special_functions(selector)
        centres, jitter = self._kernel
        count = len(centres)
        row = xp.minimum((selector * count).astype(int), count - 1)
        normal = special.ndtri(
            xp.stack([uniform[name] for name in self.names]).clip(1e-6, 1 - 1e-6)
        )
        scores = xp.asarray(centres)[row].T + (jitter[:, :, None] * normal).sum(axis=1)
        ranks = (special.ndtr(scores) * count - 0.5).clip(0, count - 1)
        below = xp.minimum(ranks.astype(int), count - 2)
        ordered = xp.asarray(np.sort(self.rows, axis=0).T)
        lower = xp.take_along_axis(ordered, below, axis=1)
        upper = xp.take_along_axis(ordered, below + 1, axis=1)
        return dict(zip(self.names, xp.minimum(lower + (ranks - below) * (upper - lower), upper)))

    @functools.cached_property
    def _kernel(self) -> tuple[Float[np.ndarray, "row column"], Float[np.ndarray, "column column"]]:
        """The kernels' centres, and the symmetric square root of their covariance."""
        ranks = [
            (np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")) / 2
            for column, ordered in zip(self.rows.T, np.sort(self.rows, axis=0).T)
        ]
        scores = special_functions(self.rows).ndtri(np.transpose(ranks) / len(self.rows))
        mean = scores.mean(axis=0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scores.T, bias=True)))
        is_used = variances > _MIN_SCORE_VARIANCE
        sds = np.sqrt(variances[is_used])
        axes = axes[:, is_used]
        bandwidth = _cross_validated_bandwidth((scores - mean) @ axes / sds)
        centres = mean + np.sqrt(1 - bandwidth**2) * (scores - mean)
        return centres, bandwidth * (axes * sds) @ axes.T


@dataclass(frozen=True)
class Mixture:
    """Classes of tissue. Within a class, the quantities are independent."""

    class_names: tuple[str, ...]
    shares: tuple[float, ...]
    """They add up to 1."""
    columns: tuple[tuple[str, tuple[Distribution, ...]], ...]
    """Each quantity that differs between the classes, and its distribution in each."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.columns)

    @property
    def ranges(self) -> dict[str, Interval]:
        """A range is logarithmic if every class that varies the quantity draws it so."""
        ranges: dict[str, Interval] = {}
        for name, column in self.columns:
            low = min(x.low for x in column)
            is_log = low > 0 and {x.kind for x in column if x.width} == {"log"}
            ranges[name] = Distribution(
                low, max(x.high for x in column), "log" if is_log else "uniform"
            )
        return ranges

    def class_of(self, selector: Float[Values, " voxel"]) -> Any:
        """The index of the class that each uniform number picks."""
        return (selector[:, None] >= np.cumsum(self.shares)[:-1]).sum(axis=1)

    def draw(
        self, selector: Float[Values, " voxel"], uniform: Mapping[str, Any]
    ) -> dict[str, Float[Values, " voxel"]]:
        xp = array_namespace(selector)
        index = self.class_of(selector)[None]
        return {
            name: xp.take_along_axis(
                xp.stack([x.quantile(uniform[name]) for x in column]), index, axis=0
            )[0]
            for name, column in self.columns
        }


def _cross_validated_bandwidth(white: Float[np.ndarray, "row axis"]) -> float:
    """The bandwidth with the best leave-one-out likelihood. At 1, the kernels are one Gaussian."""
    white = np.unique(white.round(9), axis=0)  # a repeated row would predict itself
    held_out = np.unique(np.linspace(0, len(white) - 1, _HELD_OUT_ROWS).astype(int))
    norms = (white**2).sum(axis=1)
    products = white[held_out] @ white.T

    def log_likelihood(bandwidth: float) -> float:
        shrinkage = np.sqrt(1 - bandwidth**2)
        distances = norms[held_out, None] - 2 * shrinkage * products + shrinkage**2 * norms
        exponents = distances / (-2 * bandwidth**2)
        exponents[np.arange(len(held_out)), held_out] = -np.inf
        peak = exponents.max(axis=1)
        logs = peak + np.log(np.exp(exponents - peak[:, None]).sum(axis=1))
        return logs.mean() - white.shape[1] * np.log(bandwidth)

    return float(max(_BANDWIDTHS, key=log_likelihood))

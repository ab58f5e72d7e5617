"""What every estimator is given, and what it returns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from autoprotocol.forward.batches import Arrays


class Voxels(NamedTuple):
    signals: np.ndarray
    """(voxel, image), over M0. Where that is unknown, over a rough estimate of it."""
    known: Arrays
    noise: np.ndarray
    """The standard deviation of each channel, in the signals' unit."""
    place: np.ndarray
    """Among the scan's voxels."""

    def of(self, which: np.ndarray | slice) -> "Voxels":
        return jax.tree.map(lambda x: x[which], self)


class Estimate(NamedTuple):
    """In the scenario's units. Values include the nuisances, to simulate the voxel again."""

    value: dict[str, Any]
    sd: dict[str, Any]
    outside: dict[str, Any]
    """Whether the signals ask for a value that is clearly beyond its range."""
    extras: Arrays | None = None
    """Maps that only this method gives."""
    best: dict[str, Any] | None = None
    """The best fit, if the values are means. The mean of a curved ridge lies off it."""


def joined(parts: Iterable[Any]) -> Any:
    """Trees of arrays over voxels, end to end."""
    return jax.tree.map(lambda *xs: np.concatenate(xs), *parts)

"""What every estimator is given, and what it returns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from autoprotocol.forward.batches import Arrays


class Voxels(NamedTuple):
    """Some voxels of a scan.

    Attributes:
        signals: Magnitudes divided by M0, or by a rough estimate of it where it is unknown.
        known: The model's known maps by name, each of shape (voxel,), in the scenario's units.
        noise: The standard deviation of each channel, in the signals' unit.
        indices: Each voxel's position among those that are mapped.
    """

    signals: Float[np.ndarray, "voxel image"]
    known: Arrays
    noise: Float[np.ndarray, " voxel"]
    indices: Int[np.ndarray, " voxel"]

    def of(self, which: np.ndarray | slice) -> Voxels:
        """Select some of these voxels.

        Args:
            which: An index array, a mask or a slice.
        """
        return jax.tree.map(lambda x: x[which], self)


class Estimate(NamedTuple):
    """Arrays of shape (voxel,) by name, in the scenario's units.

    Attributes:
        value: The targets, and the nuisances that are needed to simulate the voxel again.
        sd: The standard deviation of every target, also of one that has a formula.
        outside: -1 where the signals ask for a value clearly below its range, 1 where above it,
            and 0 elsewhere.
        extras: Maps that only this method gives.
        best: The best fit, if `value` holds posterior means, which lie off a curved ridge.
    """

    value: dict[str, Any]
    sd: dict[str, Any]
    outside: dict[str, Any]
    extras: Arrays | None = None
    best: dict[str, Any] | None = None


def joined(parts: Iterable[PyTree]) -> Any:
    """Concatenate trees of arrays along their first axis, the voxels."""
    return jax.tree.map(lambda *xs: np.concatenate(xs), *parts)

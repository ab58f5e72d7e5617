"""The voxels to map, handed out in parts so that the images are never copied whole."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.images import Series


class Noise(NamedTuple):
    level: float
    """Over M0, in a voxel of the median M0."""
    m0: float = 1.0
    exponent: int = 0
    """1 if dimmer voxels have as much noise as bright ones; 0 if theirs is dimmed too."""

    def at(self, m0: np.ndarray) -> np.ndarray:
        return (self.level * (self.m0 / m0) ** self.exponent).astype(np.float32)


class Scan(NamedTuple):
    series: Series
    chosen: np.ndarray
    """The indices of the voxels to map. A voxel's place is its position here."""
    known: Arrays
    m0: np.ndarray | Callable[[np.ndarray], np.ndarray]
    """For all the series' voxels, or a rough estimate from the signals."""
    noise: Noise

    def take(self, places: np.ndarray) -> tuple[Voxels, np.ndarray]:
        """These voxels, and the M0 that their signals were divided by."""
        index = self.chosen[places]
        signals = np.ascontiguousarray(self.series.signals[index], np.float32)
        m0 = self.m0(signals) if callable(self.m0) else self.m0[index].astype(np.float32)
        signals /= m0[:, None]
        known = {name: x[index].astype(np.float32) for name, x in self.known.items()}
        return Voxels(signals, known, self.noise.at(m0), places), m0

    def parts(self, size: int) -> list[np.ndarray]:
        return np.split(np.arange(len(self.chosen)), range(size, len(self.chosen), size))

    def sample(self, count: int) -> np.ndarray:
        """Up to this many places, the same at every call."""
        total = len(self.chosen)
        return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def rough_m0(simulated: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From signals to their M0, by a linear regression of these signals' size on their shape."""
    sizes = np.linalg.norm(simulated, axis=1)
    shapes, logs = simulated / sizes[:, None], np.log(sizes)
    centre = shapes.mean(axis=0)
    weights = np.linalg.lstsq((shapes - centre).astype(float), logs - logs.mean(), rcond=1e-4)[0]
    offset, ends = float(logs.mean() - centre @ weights), (logs.min(), logs.max())

    def m0(signals: np.ndarray) -> np.ndarray:
        sizes = np.sqrt(np.einsum("vi,vi->v", signals, signals, dtype=float))
        logs = np.einsum("vi,i->v", signals, weights.astype(np.float32)) / sizes + offset
        return (sizes / np.exp(np.clip(logs, *ends))).astype(np.float32)

    return m0

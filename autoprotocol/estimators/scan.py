"""The voxels to map, handed out in parts so that the images are never copied whole."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.images import Series

type M0Regression = Callable[[Float[np.ndarray, "voxel image"]], Float[np.ndarray, " voxel"]]


class Noise(NamedTuple):
    """How the noise's standard deviation varies across a scan.

    Attributes:
        level: The noise divided by M0, in a voxel of the median M0.
        m0: That median.
        exponent: 1 if dim voxels have as much noise as bright ones; 0 if theirs is dimmed too.
    """

    level: float
    m0: float = 1.0
    exponent: int = 0

    def at(self, m0: Float[np.ndarray, " voxel"]) -> Float[np.ndarray, " voxel"]:
        """The noise divided by M0, in voxels that have this M0."""
        return (self.level * (self.m0 / m0) ** self.exponent).astype(np.float32)


class Scan(NamedTuple):
    """The images, and which of their voxels to map.

    Attributes:
        series: The images.
        chosen: The voxels of the series to map. The methods' indices are positions in this array.
        known: The known maps, for all the series' voxels.
        m0: For all the series' voxels, or a function that estimates it from the signals.
        noise: That of the images.
    """

    series: Series
    chosen: Int[np.ndarray, " chosen"]
    known: Arrays
    m0: Float[np.ndarray, " voxel"] | M0Regression
    noise: Noise

    def take(
        self, indices: Int[np.ndarray, " voxel"]
    ) -> tuple[Voxels, Float[np.ndarray, " voxel"]]:
        """These voxels' magnitudes, and the M0 that they were divided by."""
        rows = self.chosen[indices]
        signals = np.abs(np.ascontiguousarray(self.series.signals[rows], np.float32))
        m0 = self.m0(signals) if callable(self.m0) else self.m0[rows].astype(np.float32)
        signals /= m0[:, None]
        known = {name: x[rows].astype(np.float32) for name, x in self.known.items()}
        return Voxels(signals, known, self.noise.at(m0), indices), m0

    def parts(self, size: int) -> list[Int[np.ndarray, " voxel"]]:
        """Split all indices into runs of up to `size`."""
        return np.split(np.arange(len(self.chosen)), range(size, len(self.chosen), size))

    def sample(self, count: int) -> Int[np.ndarray, " voxel"]:
        """Up to this many random indices, the same at every call."""
        total = len(self.chosen)
        return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


def rough_m0(simulated: Float[np.ndarray, "voxel image"]) -> M0Regression:
    """Fit a linear regression of these signals' log norm on their direction. They have M0 = 1."""
    norms = np.linalg.norm(simulated, axis=1)
    directions = simulated / norms[:, None]
    log_norms = np.log(norms)
    centre = directions.mean(axis=0)
    design = (directions - centre).astype(float)
    weights = np.linalg.lstsq(design, log_norms - log_norms.mean(), rcond=1e-4)[0]
    intercept = float(log_norms.mean() - centre @ weights)
    ends = (log_norms.min(), log_norms.max())

    def m0(signals: Float[np.ndarray, "voxel image"]) -> Float[np.ndarray, " voxel"]:
        norms = np.sqrt(np.einsum("vi,vi->v", signals, signals, dtype=float))
        predicted = np.einsum("vi,i->v", signals, weights.astype(np.float32)) / norms + intercept
        return (norms / np.exp(np.clip(predicted, *ends))).astype(np.float32)

    return m0

"""Dictionary matching: the simulated tissue whose fingerprint is nearest.

Fingerprints lie near a surface of few dimensions. On their principal axes a k-d tree therefore
finds the exact nearest one after looking at very few.
"""

import math
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np
from jax import Array
from jaxtyping import Float
from scipy.spatial import KDTree

from autoprotocol.estimators.examples import Examples, drawn
from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.voxels import Voxels, joined
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.noise import RicianNoise

ENTRIES = 2**17
_BLOCK_NUMBERS = 2**25  # in memory at once
_PART = 4096


class Dictionary:
    """Random tissues from the prior, simulated a block at a time.

    Images that share an unknown scale are compared at unit length, where the nearest entry has the
    largest dot product. A known map adds its own distance, divided by its error or by the
    dictionary's spacing if that is larger.

    Args:
        likelihood: The forward model.
        key: A JAX random key.
        entries: How many tissues are drawn from the prior.
    """

    def __init__(self, likelihood: Likelihood, key: Array, entries: int = ENTRIES) -> None:
        self.likelihood = likelihood
        self.key = key
        self.entries = entries
        self.noise = RicianNoise(likelihood.model.noise)
        self.model = model = likelihood.model
        values, signals = self._simulated(key, 1024)
        spacing = entries ** (-1 / len(model.varying)) / 4
        self.errors = {}
        for known in model.known:
            marginal = model.priors[known.name]
            self.errors[known.name] = max(known.sd(marginal.middle), spacing * marginal.width)
        self.weights = np.median(self._lengths(signals), axis=0) / model.noise
        features = self._features(signals, values)
        self.axes = np.linalg.eigh(np.atleast_2d(np.cov(features.T)))[1][:, ::-1]

    def blocks(self) -> Iterator[Examples]:
        """Simulate the entries, in blocks that each fit in memory."""
        count = math.ceil(self.entries * len(self.axes) / _BLOCK_NUMBERS)
        for index in range(count):
            size = self.entries * (index + 1) // count - self.entries * index // count
            yield self._simulated(jax.random.fold_in(self.key, index), size)

    def match(
        self,
        parts: Callable[[], Iterable[Voxels]],
        count: int,
        on_done: Callable[[float], None] = lambda done: None,
        blocks: Iterable[Examples] | None = None,
    ) -> Arrays:
        """Find each voxel's nearest entry, and return its values by name, of shape (count,).

        Args:
            parts: Yields the voxels. It is called once for each block.
            count: How many voxels there are in all.
            on_done: Called with the fraction that is done.
            blocks: The result of `blocks`, if it was kept.
        """
        least = np.full(count, np.inf)
        done = 0
        names = (*self.model.varying, *self.model.derived)
        matched = {name: np.zeros(count, np.float32) for name in names}

        def search(values: Arrays, signals: Float[np.ndarray, "voxel image"]) -> None:
            nonlocal done
            entries = np.empty((len(signals), len(self.axes)))
            for part in (slice(i, i + _PART) for i in range(0, len(signals), _PART)):
                known = {name: values[name][part] for name in self.errors}
                entries[part] = self._features(signals[part], known) @ self.axes
            tree = KDTree(entries, leafsize=32, compact_nodes=False, balanced_tree=False)
            for voxels in parts():
                features = self._features(voxels.signals, voxels.known) @ self.axes
                distance, nearest = tree.query(features, workers=-1)
                is_better = distance < least[voxels.indices]
                indices = voxels.indices[is_better]
                least[indices] = distance[is_better]
                for name, column in matched.items():
                    column[indices] = values[name][nearest[is_better]]
                done += len(signals) * len(features)
                on_done(done / self.entries / count)

        for block in blocks or self.blocks():
            search(*block)
        return matched

    def _simulated(self, key: Array, count: int) -> Examples:
        values, clean = joined(drawn(self.model, self.likelihood.simulate, key, count))
        expected = clean
        for start in range(0, len(clean), _PART):  # in place, since a block fills the memory
            expected[start : start + _PART] = self.noise.mean(clean[start : start + _PART])
        return jax.tree.map(lambda x: x[:count], Examples(values, expected))

    def _lengths(self, signals: Float[np.ndarray, "voxel image"]) -> np.ndarray:
        if (scales := self.likelihood.scales) is None:
            return np.ones((1, 1))
        return np.sqrt(np.maximum(signals**2 @ scales, 1e-30)) @ scales.T

    def _features(self, signals: Float[np.ndarray, "voxel image"], known: Arrays) -> np.ndarray:
        """The coordinates of the search, each divided by its error."""
        maps = (known[name] / error for name, error in self.errors.items())
        return np.column_stack([signals / self._lengths(signals) * self.weights, *maps])

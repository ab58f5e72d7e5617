"""A convolutional network fitted to one scan through the forward model, with no labels.

After Kang et al. (2021). Its loss is the misfit of the images that its maps give. Each
round linearizes the forward model about the present maps and descends on that quadratic, so the
simulator runs a few dozen times and not at every step.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jax import Array
from jaxtyping import Float, Int

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.network import network_inputs
from autoprotocol.estimators.problem import Box, Problem
from autoprotocol.estimators.regressor import Weights, whitening
from autoprotocol.estimators.scan import Scan
from autoprotocol.estimators.voxels import Voxels, joined
from autoprotocol.forward.batches import Arrays, in_batches
from autoprotocol.forward.model import Model
from autoprotocol.inference.least_squares import Gaussian
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.training import Trainer, generator

_TILE = 8
_FITTED_TILES = 256
_BATCH_TILES = 4
_WIDTH = 48
_SPATIAL_WIDTH = 16
_ROUNDS = 20
_STEPS = 300
# The learning rate, and the error in the unit box that the network is allowed: no voxel is weighted
# beyond that, or the best-determined direction would drown the others.
_FIRST = (1e-2, 0.05)
_LAST = (1e-3, 0.003)
_QUIET = 3  # times the noise: whitening does not raise what varies less
_SAMPLE = 4096
_DAMPING = 10.0
_LONGEST_STEP = 0.3


class Convolutional(linen.Module):
    """From tiles with a border of one voxel to points in the unit box."""

    outputs: int

    @linen.compact
    def __call__(
        self, tiles: Float[Array, "tile row+2 column+2 input"]
    ) -> Float[Array, "tile row column unknown"]:
        x = linen.silu(linen.Dense(_WIDTH)(tiles))
        neighbours = linen.Conv(_WIDTH, (3, 3), padding="VALID")(linen.Dense(_SPATIAL_WIDTH)(x))
        x = linen.silu(linen.Dense(_WIDTH)(x[:, 1:-1, 1:-1]) + neighbours)
        x = linen.silu(linen.Dense(_WIDTH)(x))
        return 0.5 + linen.Dense(self.outputs, kernel_init=linen.initializers.zeros)(x)


def fit_to_scan(
    likelihood: Likelihood,
    scan: Scan,
    start: Callable[[Voxels], Arrays],
    key: Array,
    effort: float,
    on_done: Callable[[float], None],
) -> Arrays:
    """Fit the network to a sample of the scan's tiles, and apply it to all of them.

    Args:
        likelihood: The forward model.
        scan: The voxels to map.
        start: Gives the values about which the first round linearizes. They matter where the
            misfit has several minima, as with WASABI or an inversion recovery.
        key: A JAX random key.
        effort: Scales the number of steps.
        on_done: Called with the fraction that is done.

    Returns:
        Each of `model.unknowns` by name, for all of the scan's chosen voxels.
    """
    box = Box(likelihood.model)
    size = len(box.names)
    tiles = _tiles(scan)
    features_of = _features(likelihood.model, scan)
    fitted = generator(key).permutation(tiles)[:_FITTED_TILES]
    indices = fitted[:, 1:-1, 1:-1]
    features = features_of(fitted)
    voxels, _ = scan.take(indices[indices >= 0])
    network = Convolutional(size)
    weights = compiler.jit(network.init)(key, features[:1])
    apply: Callable[..., Any] = compiler.jit(network.apply)

    def points(features: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        outputs = in_batches(functools.partial(apply, weights), 64, features)
        return np.clip(outputs[tiles[:, 1:-1, 1:-1] >= 0], 0, 1)

    def loss(weights: Weights, key: Array, data: tuple[Array, ...]) -> tuple[Array, Array]:
        picked = jax.random.randint(key, (_BATCH_TILES,), 0, len(data[0]))
        x, target, root = (each[picked] for each in data)
        away = ((apply(weights, x) - target)[..., None] * root).sum(axis=-2)
        # Beyond a few deviations it grows linearly, so that voxels which fit no model weigh little.
        cost = jnp.sqrt(size + (away**2).sum(axis=-1)).mean()
        return cost, cost

    trainer = Trainer(loss)
    steps = math.ceil(_STEPS * effort)
    target = np.zeros((*indices.shape, size), np.float32)
    root = np.zeros((*indices.shape, size, size), np.float32)
    for index, (rate, error) in enumerate(np.geomspace(_FIRST, _LAST, _ROUNDS).tolist()):
        present = points(features, fitted) if index else box.points(start(voxels))
        best = _quadratics(likelihood, voxels, np.clip(present, 0, 1))
        covariance = np.linalg.inv(best.precision) + error**2 * np.eye(size)
        target[indices >= 0] = best.mean
        root[indices >= 0] = np.linalg.cholesky(np.linalg.inv(covariance))
        round_key = jax.random.fold_in(key, index)
        data = (features, target, root)
        weights, _ = trainer.run(weights, round_key, steps=steps, rates=rate, data=data, entries=1)
        on_done((index + 1) / _ROUNDS)

    mapped = np.empty((len(scan.chosen), size), np.float32)

    def fill(tiles: np.ndarray) -> None:
        indices = tiles[:, 1:-1, 1:-1]
        mapped[indices[indices >= 0]] = points(features_of(tiles), tiles)

    list(in_parallel(fill, np.array_split(tiles, math.ceil(len(tiles) / _FITTED_TILES))))
    return box.values(mapped)


def _features(model: Model, scan: Scan) -> Callable[[np.ndarray], np.ndarray]:
    """From tiles to the inputs of their voxels, whitened on the scan itself; 0 where empty."""
    compiled = functools.partial(jax.jit(network_inputs, static_argnums=0), model)

    def inputs(voxels: Voxels) -> np.ndarray:
        return in_batches(compiled, _SAMPLE, voxels.signals, voxels.known)

    some, _ = scan.take(np.resize(scan.sample(_SAMPLE), _SAMPLE))
    length = 1 if model.m0_known else np.linalg.norm(some.signals, axis=1).mean()
    floor = float(_QUIET * scan.noise.level / length) ** 2
    centre, rotation = map(np.asarray, whitening(inputs(some), floor))

    def features(tiles: np.ndarray) -> np.ndarray:
        whitened = np.zeros((*tiles.shape, len(centre)), np.float32)
        whitened[tiles >= 0] = (inputs(scan.take(tiles[tiles >= 0])[0]) - centre) @ rotation
        return whitened

    return features


def _quadratics(likelihood: Likelihood, voxels: Voxels, points: np.ndarray) -> Gaussian:
    """Each voxel's loss near its point, with the minimum kept where the linearization may hold."""

    def part(which: np.ndarray) -> Gaussian:
        problem = Problem(likelihood, voxels.of(which))
        fit = problem.linearize(points[which].astype(float), np.arange(len(which)))
        best = fit.posterior(problem.prior(), _DAMPING)
        step = best.mean - fit.x
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        return best._replace(mean=fit.x + step)

    parts = np.array_split(np.arange(len(points)), math.ceil(len(points) / 1024))
    return joined(in_parallel(part, parts))


def _tiles(scan: Scan) -> Int[np.ndarray, "tile row column"]:
    """The voxels' indices in each slice's occupied tiles, with a border; -1 is empty."""
    indices = np.full(len(scan.series.signals), -1, np.int32)
    indices[scan.chosen] = np.arange(len(scan.chosen))
    grid = np.atleast_2d(scan.series.unflatten(indices).squeeze())
    grid = grid.reshape(*grid.shape[:2], -1)
    sizes = [min(n, _TILE) for n in grid.shape[:2]]
    borders = [(1, 1 + -n % size) for n, size in zip(grid.shape, sizes)]
    padded = np.pad(grid, [*borders, (0, 0)], constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(n + 2 for n in sizes), (0, 1))
    tiles = windows[:: sizes[0], :: sizes[1]].reshape(-1, *windows.shape[-2:])
    return tiles[(tiles[:, 1:-1, 1:-1] >= 0).any(axis=(1, 2))]

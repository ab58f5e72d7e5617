"""The denoising network, after DCEST-Net (Chen et al. 2023, doi:10.1002/mrm.29763).

A series is the product of a few spectra and as many images. The spectral path denoises each
spectrum along its offsets, the spatial path denoises the images across (component, height, width),
and their product is the result.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, PRNGKeyArray, PyTree

from autoprotocol.denoising.components import components
from autoprotocol.denoising.path import MULTIPLE, Path, Planes
from autoprotocol.denoising.stack import Stack
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import in_parallel

DEPTH = 8
"""Components that are denoised together."""
GUIDES = 3
"""How many of the strongest components, which show the edges, join each group of weaker ones."""
_TILE = 256
_HALO = 32
_SIZE_STEP = 4 * MULTIPLE  # few sizes, so that little is compiled


PATHS = {
    "spatial": Path((3, 3, 3), (16, 24, 32, 48)),
    "spectral": Path((1, 3, 1), (24, 32, 48, 64)),  # the offsets are its height
}
type Denoiser = dict[str, PyTree]
"""The weights of each path, under its name."""


def untrained_denoiser(key: PRNGKeyArray) -> Denoiser:
    """The initial weights of both paths."""
    return {
        name: path.first_weights(jax.random.fold_in(key, i))
        for i, (name, path) in enumerate(PATHS.items())
    }


def by_network(stack: Stack, denoiser: Denoiser) -> Float[np.ndarray, "slice height width image"]:
    """Denoise a stack with the network of these weights."""
    detected = components(stack)
    spectra = detected.spectra.T[None, :, :, None].astype(np.float32)
    spectra = _apply_in_tiles(denoiser, "spectral", spectra, np.ones_like(spectra[:, 0]), 0)
    basis = detected.basis(spectra[0, :, :, 0].T)
    planes = np.moveaxis(stack.images @ basis, -1, 1)
    planes = _apply_in_tiles(denoiser, "spatial", planes, stack.precision, stack.correlation)
    return np.moveaxis(planes, 1, -1) @ basis.T


def _apply_in_tiles(
    denoiser: Denoiser,
    name: str,
    values: Float[np.ndarray, "slice component height width"],
    precision: Float[np.ndarray, "slice height width"],
    correlation: float,
) -> Float[np.ndarray, "slice component height width"]:
    """Apply the path of this name to planes of any size, in tiles and groups of components."""
    path = PATHS[name]
    result = values.copy()
    count = values.shape[1]
    groups = [
        np.r_[: min(GUIDES, count), start : min(start + DEPTH - GUIDES, count)]
        for start in range(GUIDES, max(count, GUIDES + 1), DEPTH - GUIDES)
    ]
    sizes = [
        min(-(-n // _SIZE_STEP) * _SIZE_STEP, _TILE) if axis in path.axes else n
        for axis, n in enumerate(values.shape[2:], 2)
    ]

    def fill(job: tuple[int, np.ndarray, tuple[slice, slice], tuple[slice, slice]]) -> None:
        index, group, (rows, kept_rows), (columns, kept_columns) = job
        weights = precision[index, None, rows, columns]
        tile = values[index, group, rows, columns]
        if not weights.any():
            return
        sd = np.float32(np.median(weights[weights > 0]) ** -0.5)
        planes = Planes(
            _padded(tile / sd, (DEPTH, *sizes)),
            _padded(weights * sd**2, (1, *sizes)),
            np.full((1, 1, 1, 1), correlation, np.float32),
        )
        denoised = np.asarray(apply(path, denoiser[name], planes))[
            0, :, : tile.shape[1], : tile.shape[2]
        ]
        first = 0 if group is groups[0] else GUIDES
        target = result[index, :, rows, columns][:, kept_rows, kept_columns]
        target[group[first:]] = sd * denoised[first : len(group), kept_rows, kept_columns]

    tiles = map(_tiles, values.shape[2:])
    list(in_parallel(fill, itertools.product(range(len(values)), groups, *tiles)))
    return result


def _tiles(length: int) -> list[tuple[slice, slice]]:
    """Each tile, and the part of it that is kept."""
    starts = range(0, max(length - 2 * _HALO, 1), _TILE - 2 * _HALO)
    return [
        (slice(x, x + _TILE), slice(_HALO if x else 0, None if x == starts[-1] else -_HALO))
        for x in starts
    ]


def _padded(
    x: Float[np.ndarray, "component height width"], shape: tuple[int, ...]
) -> Float[np.ndarray, "1 ..."]:
    return np.pad(x, [(0, n - length) for n, length in zip(shape, x.shape)])[None]


@functools.partial(compiler.jit, static_argnums=0)
def apply(
    path: Path, weights: PyTree, planes: Planes
) -> Float[Array, "batch component height width"]:
    """The planes' values, denoised by one path."""
    return jnp.asarray(path.apply({"params": weights}, planes))

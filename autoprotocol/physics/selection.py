"""The `auto` solver: analytical for each image where that is measured to be accurate."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool

from autoprotocol.physics.analytical import Analytical
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.simulator import Image, Scan, image_player, play
from autoprotocol.schedule.events import Rf, map_arrays, walk

SPREAD_PROBES = 32


def inexact_images(
    tissue: Tissue, scans: Sequence[Scan], tolerance: float
) -> Bool[Array, " image"]:
    """Find the images that the analytical solver misses by `tolerance` RMS, or 3 times that.

    Both solvers play each image from the same exact state, on the voxels most likely to differ.
    """
    tissue = jax.lax.stop_gradient(tissue)
    scans = [x._replace(events=map_arrays(jax.lax.stop_gradient, x.events)) for x in scans]
    probes = _probes(tissue, scans)
    tissue = jax.tree.map(lambda leaf: leaf[probes] if leaf.ndim else leaf, tissue)

    def comparer(scan: Scan, _: slice) -> Image:
        numerical = image_player(Numerical, tissue, scan)
        analytical = None if scan.is_numerical else image_player(Analytical, tissue, scan)

        def compare(state: Magnetization, index: Array) -> tuple[Magnetization, Array]:
            end, signal = numerical(state, index)
            if analytical is None:
                return end, jnp.zeros_like(signal)
            rough_end, rough_signal = analytical(state, index)
            carried_over = jnp.atleast_2d(abs(end.z[0] - rough_end.z[0])).max(axis=0)
            return end, jnp.maximum(abs(signal - rough_signal), carried_over)

        return compare

    error = play(comparer, tissue, scans)
    typical = jnp.sqrt(jnp.nanmean(error[:, :SPREAD_PROBES] ** 2, axis=1))
    return ~((typical <= tolerance) & (jnp.nanmax(error, axis=1) <= 3 * tolerance))


def mixed_player(tissue: Tissue, scan: Scan, inexact: Bool[Array, " image"]) -> Image:
    """Play the `inexact` images of a segment numerically, and the others analytically."""
    numerical = image_player(Numerical, tissue, scan)
    if scan.is_numerical:
        return numerical
    analytical = image_player(Analytical, tissue, scan)
    return lambda state, index: jax.lax.cond(inexact[index], numerical, analytical, state, index)


def _probes(tissue: Tissue, scans: Sequence[Scan]) -> Array:
    """An even sample, each parameter's extremes, and the voxels closest to each pulse's offset."""
    (voxels,) = tissue.shape
    chosen = [jnp.linspace(0, voxels - 1, SPREAD_PROBES).astype(int)]
    for leaf in jax.tree.leaves(tissue):
        if leaf.ndim:
            chosen.append(jnp.stack([jnp.nanargmin(leaf), jnp.nanargmax(leaf)]))
    if (shift := tissue.water.shift_rad_s).ndim:
        for event in walk(tuple(scan.events for scan in scans)):
            if isinstance(event, Rf) and jnp.ndim(offsets := event.offset_rad_s):
                chosen.append(jax.lax.map(lambda at: jnp.nanargmin(abs(shift - at)), offsets))
    return jnp.concatenate(chosen)

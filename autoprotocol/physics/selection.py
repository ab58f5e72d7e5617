"""The `auto` solver: analytical for each image where that is measured to be right."""

import jax
import jax.numpy as jnp
from jax import Array

from autoprotocol.physics.analytical import Analytical
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.simulator import Image, image_player, play
from autoprotocol.schedule.events import Events, Rf

SPREAD_PROBES = 32


def inexact_images(tissue: Tissue, events: Events, images: int, tolerance: float) -> Array:
    """Which images the analytical solver misses by `tolerance` RMS, or thrice that at worst.

    Both solvers play each image from the same exact state, on the voxels most likely to differ.
    """
    tissue, events = jax.lax.stop_gradient((tissue, events))
    probes = _probes(tissue, events)
    tissue = jax.tree.map(lambda leaf: leaf[probes] if leaf.ndim else leaf, tissue)
    exact, quick = (image_player(solver, tissue, events) for solver in (Numerical, Analytical))

    def compare(state: Magnetization, index: Array) -> tuple[Magnetization, Array]:
        (after, signal), (rough_after, rough_signal) = exact(state, index), quick(state, index)
        return after, jnp.maximum(abs(signal - rough_signal), abs(after.z[0] - rough_after.z[0]))

    error = play(compare, tissue, images)
    typical = jnp.sqrt(jnp.nanmean(error[:, :SPREAD_PROBES] ** 2, axis=1))
    return ~((typical <= tolerance) & (jnp.nanmax(error, axis=1) <= 3 * tolerance))


def mixed_player(tissue: Tissue, events: Events, inexact: Array) -> Image:
    exact, quick = (image_player(solver, tissue, events) for solver in (Numerical, Analytical))
    return lambda state, index: jax.lax.cond(inexact[index], exact, quick, state, index)


def _probes(tissue: Tissue, events: Events) -> Array:
    """An even sample, each parameter's extremes, and the voxels closest to each pulse's offset."""
    (voxels,) = tissue.shape
    chosen = [jnp.linspace(0, voxels - 1, SPREAD_PROBES).astype(int)]
    for leaf in jax.tree.leaves(tissue):
        if leaf.ndim:
            chosen.append(jnp.stack([jnp.nanargmin(leaf), jnp.nanargmax(leaf)]))
    if (shift := tissue.water.shift_rad_s).ndim:
        for event in events:
            if isinstance(event, Rf):
                offsets = jnp.atleast_1d(event.offset_rad_s)
                chosen.append(jax.lax.map(lambda at: jnp.nanargmin(abs(shift - at)), offsets))
    return jnp.concatenate(chosen)

"""What a readout's pulses do, as if in an instant.

A slice is not turned evenly. It is played as a few layers, each with its own magnetization, whose
signals add up.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
from scipy.spatial.transform import Rotation

from autoprotocol.physics.kernels import chebyshev_series, sin_cos
from autoprotocol.physics.lineshapes import absorption
from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.physics.solver import Step
from autoprotocol.runtime.compiler import materialize
from autoprotocol.schedule.events import Excitation
from autoprotocol.schedule.shapes import SLICE_TIME_BANDWIDTH, Shape

LAYERS = 5
_LAYER_SPACING = 0.19  # of the slice's thickness; a profile is so smooth that even spacing is best
_LARGEST_FLIP_RAD = 1.5 * math.pi
_DEGREE = 6


class _Profile(NamedTuple):
    """For each layer. Mz and signal / flip are Chebyshev series in the flip's square."""

    turns_rad: np.ndarray
    """Off resonance, during the pulse."""
    z: np.ndarray
    signal: np.ndarray


def exciter(tissue: Tissue, pulse: Excitation) -> Callable[[Excitation], Step]:
    """From all images' pulse to one image's step, which leaves the signal in water's y."""
    profile = _profile(pulse.shape) if pulse.reach == "slice" else None
    # A layer stands for both sides of the slice.
    offsets = (
        np.multiply.outer([1, -1], profile.turns_rad[:, None]) if profile else np.zeros((1, 1))
    )
    absorbs = absorption(tissue, offsets / pulse.duration_s)
    absorbs = absorbs.mean(axis=0) if absorbs.ndim else absorbs

    def with_flip(image_pulse: Excitation) -> Step:
        flip = tissue.b1_scale * image_pulse.flip_rad
        if profile:
            x = 2 * jnp.minimum(jnp.atleast_1d(flip) / _LARGEST_FLIP_RAD, 1) ** 2 - 1
            sin, cos = (
                materialize(chebyshev_series(c[..., None], x)) for c in (profile.signal, profile.z)
            )
            sin *= flip
        else:
            sin, cos = sin_cos(flip)
        kept = [cos]
        if pulse.reach != "water":
            for pool in tissue.solutes:
                kept.append(cos if profile else _kept(flip, pool.shift_rad_s * pulse.duration_s))
            kept.append(jnp.exp(-absorbs * (flip / pulse.shape.area) ** 2 / pulse.duration_s))

        def step(state: Magnetization) -> Magnetization:
            z = (materialize(z * part) for z, part in zip(state.z, kept))
            return Magnetization(z=(*z, *state.z[len(kept) :]), y=(state.z[0] * sin,))

        return step

    return with_flip


def _kept(flip_rad: Array, off_resonance_rad: Array) -> Array:
    """Of z, after a block pulse."""
    angle2 = flip_rad**2 + off_resonance_rad**2 + 1e-12
    return 1 - flip_rad**2 / angle2 * (1 - sin_cos(jnp.sqrt(angle2))[1])


@functools.cache
def _profile(shape: Shape) -> _Profile:
    """By the Bloch equations without relaxation, refocused by half of the slice's gradient."""
    turns = 2 * np.pi * SLICE_TIME_BANDWIDTH * _LAYER_SPACING * (np.arange(LAYERS) + 0.5)
    x = chebyshev.chebpts1(2 * _DEGREE)
    flips = _LARGEST_FLIP_RAD * np.sqrt((x + 1) / 2)
    across, along = (grid.ravel() for grid in np.meshgrid(flips, turns, indexing="ij"))
    m = np.tile([0.0, 0.0, 1.0], (len(along), 1))
    count = len(shape)
    for value in shape.values.real / shape.area:
        m = Rotation.from_rotvec(
            -np.column_stack([value * across, 0 * along, along]) / count
        ).apply(m)
    m = Rotation.from_rotvec(np.outer(along, [0, 0, 0.5])).apply(m).reshape(len(x), LAYERS, 3)
    signal = chebyshev.chebfit(x, m[..., 1] / flips[:, None], _DEGREE)
    full = np.pi / 2 * chebyshev.chebval(2 * (np.pi / 2 / _LARGEST_FLIP_RAD) ** 2 - 1, signal).sum()
    return _Profile(turns, chebyshev.chebfit(x, m[..., 2], _DEGREE), signal / full)

"""The signal of a voxel from that of one isochromat.

One isochromat keeps a Rabi oscillation about the effective field, which the spread of B0 and B1
within a voxel averages out. After a continuous wave only water's component along that field is
left. Pulses too short or too weak for that keep as much of the oscillation as an average over a
Gaussian spread of isochromats does. In a train, each pulse acts on the oscillation that the last
one left, so trains are averaged over `isochromats` instead.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from autoprotocol.physics.pools import Magnetization, Tissue
from autoprotocol.runtime.compiler import materialize

B0_SPREAD_PPM = 0.01
B1_SPREAD = 0.02
CONTINUOUS_S = 0.2
"""Pulses this long are continuous waves; up to half of it they are short."""
DISTINCT_FIELD_RAD_S = 25.0
"""A weaker effective field has no direction that the whole voxel shares."""


def dephase(
    state: Magnetization,
    tissue: Tissue,
    amplitude: Float[Array, "#voxel"],
    offset: Array,
    duration_s: Array,
) -> Magnetization:
    """Attenuate water's magnetization perpendicular to the effective field after a pulse.

    Args:
        state: The central isochromat at the end of the pulse.
        tissue: The voxels.
        amplitude: ω1 as the voxel sees it, along x, in rad/s.
        offset: The pulse's frequency offset in rad/s.
        duration_s: The pulse's duration.

    Returns:
        The voxel's mean state. Pools other than water are unchanged.
    """
    detuning = tissue.water.shift_rad_s - offset
    field_squared = amplitude**2 + detuning**2
    safe_squared = jnp.where(field_squared > 1e-6, field_squared, 1e-6)
    field_variance = (
        (detuning * B0_SPREAD_PPM * tissue.ppm_rad_s) ** 2 + (amplitude**2 * B1_SPREAD) ** 2
    ) / safe_squared
    continuous = _smoothstep(duration_s / CONTINUOUS_S) * _smoothstep(
        field_squared / DISTINCT_FIELD_RAD_S**2
    )
    # With no field to speak of, there is none to project on.
    coherence = materialize(
        jnp.where(
            field_squared > 1e-6, (1 - continuous) * jnp.exp(-field_variance * duration_s**2 / 2), 1
        )
    )

    x = state.x[0]
    y = state.y[0]
    z = state.z[0]
    projection = (1 - coherence) * (amplitude * x + detuning * z) / safe_squared
    return Magnetization(
        z=(materialize(coherence * z + projection * detuning), *state.z[1:]),
        x=(coherence * x + projection * amplitude, *state.x[1:]),
        y=(coherence * y, *state.y[1:]),
    )


def _smoothstep(x: Array) -> Array:
    """0 up to x = ½ and 1 from x = 1, with no kink."""
    t = jnp.clip(2 * x - 1, 0, 1)
    return t * t * (3 - 2 * t)

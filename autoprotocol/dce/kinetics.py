"""From each voxel's parameters to its signal in each frame.

    C(t + d) = vp·Ca(t) + Ktrans ∫ [f·Ca(τ) + (1 - f)·Cv(τ)] exp(-Ktrans (t - τ) / ve) dτ

Tofts has vp = 0 and f = 1, extended Tofts frees vp, and the dual-input liver model frees f. Every
model has the arrival delay d.
"""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from autoprotocol.dce import inputs
from autoprotocol.dce.protocol import Protocol
from autoprotocol.forward.distributions import Distribution

LONGEST_DELAY_S = 20
RANGES = {
    "proton_density": Distribution(-40, 40),  # relative to a typical voxel's; ringing gives < 0
    "t1_s": Distribution(0.01, 20, "log"),
    "ktrans_per_min": Distribution(1e-4, 20, "log"),
    "ve": Distribution(0.01, 1),
    "delay_s": Distribution(-LONGEST_DELAY_S, LONGEST_DELAY_S),
    "vp": Distribution(0, 1),
    "arterial_fraction": Distribution(0, 1),
}
DELAY = list(RANGES).index("delay_s")
_MARGIN_S = LONGEST_DELAY_S + 2  # with the reach of the cubic interpolation
_DELAYS_S = np.arange(_MARGIN_S, -_MARGIN_S - 1, -1, dtype=np.float32)
_MAX_VALUES = 2**24  # steps times voxels that are integrated at once, to bound the memory

type Values = Mapping[str, Float[Array | np.ndarray, " voxel"]]
"""Each voxel's parameters, under their names in `RANGES`."""


def fine_times(time_s: Float[np.ndarray, " frame"]) -> Float[np.ndarray, " time"]:
    """Times 1 s apart that span the frames. They are the steps of the integral."""
    return time_s[0] + np.arange(math.ceil(np.ptp(time_s)) + 1)


def concentration_mm(
    values: Values,
    input_values: dict[str, Array],
    protocol: Protocol,
    fine_s: Float[np.ndarray, " time"],
) -> Float[Array, "frame voxel"]:
    """The agent's concentration in tissue, in mM.

    A delayed input is a weighted sum of copies at whole seconds of delay, so one matrix product
    gives every voxel its own input.

    Args:
        values: The kinetic parameters.
        input_values: The input functions' parameters, from `inputs.values_of`.
        protocol: Gives the frames' times, the dose and any measured input function.
        fine_s: From `fine_times`.
    """
    # The integral starts early enough for the earliest tissue.
    steps = _MARGIN_S + len(fine_s) + 2
    time_s = fine_s[0] - 2 * _MARGIN_S + np.arange(steps + 2 * _MARGIN_S)
    inflows = jnp.hstack(
        [
            _delayed_copies(curve(input_values, protocol, time_s))
            for curve in (inputs.arterial_mm, inputs.portal_mm)
        ]
    )
    plasma = inputs.arterial_mm(input_values, protocol, protocol.time_s[:, None] - _DELAYS_S)
    frame_step = protocol.time_s - fine_s[0] + _MARGIN_S
    nearest_steps = frame_step.astype(int) + np.arange(-1, 3)[:, None]
    step_weights = _cubic_kernel(frame_step - nearest_steps)[..., None]

    def of_voxels(values: Values) -> Array:
        rate_hz = values["ktrans_per_min"] / 60 / values["ve"]
        lags_s = values["delay_s"] + inputs.inflow_ages(rate_hz)
        weights = sum(_cubic_kernel(lag_s - _DELAYS_S[:, None]) for lag_s in lags_s) / 2
        arterial_fraction = values["arterial_fraction"]
        leaked = inputs.compartment_mm(
            inflows @ jnp.vstack([weights * arterial_fraction, weights * (1 - arterial_fraction)]),
            rate_hz,
        )
        in_plasma = plasma @ _cubic_kernel(values["delay_s"] - _DELAYS_S[:, None])
        at_frames = sum(leaked[step] * weight for step, weight in zip(nearest_steps, step_weights))
        return values["ve"] * at_frames + values["vp"] * in_plasma

    voxels = len(values["ve"])
    chunks = math.ceil(steps * voxels / _MAX_VALUES)
    if chunks == 1:
        return of_voxels(values)
    chunked = {
        name: jnp.pad(x, (0, -voxels % chunks), "edge").reshape(chunks, -1)
        for name, x in values.items()
    }
    return jnp.hstack(jax.lax.map(jax.checkpoint(of_voxels), chunked))[:, :voxels]


def _delayed_copies(curve: Float[Array, " time"]) -> Float[Array, "step delay"]:
    """The sliding windows of a curve. They are made by reshaping, whose gradient is fast."""
    count = len(_DELAYS_S)
    rows = jnp.tile(curve, count + 1)[: count * (len(curve) + 1)].reshape(count, -1)
    return rows[:, : len(curve) - count + 1].T


def _cubic_kernel(offset: Array | np.ndarray) -> Array:
    """The weight of a sample this many steps away, in cubic convolution (Keys 1981)."""
    x = jnp.minimum(jnp.abs(offset), 2)
    return jnp.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, (1 - x) * (x - 2) ** 2 / 2)


def spoiled_gradient_echo(
    r1_hz: Float[Array | np.ndarray, "#frame voxel"], protocol: Protocol
) -> Float[Array, "frame voxel"]:
    """The steady-state signal of a unit proton density.

    S = sin α (1 - E) / (1 - E cos α), with E = exp(-TR·R1).
    """
    flip = jnp.deg2rad(protocol.flip_deg)[:, None]
    recovery = jnp.expm1(protocol.tr_s * r1_hz)
    return jnp.sin(flip) * recovery / (recovery + 2 * jnp.sin(flip / 2) ** 2)


def signals(
    values: Values,
    input_values: dict[str, Array],
    protocol: Protocol,
    fine_s: Float[np.ndarray, " time"],
) -> Float[Array, "frame voxel"]:
    """Each voxel's signal, with R1 = 1 / T1 + relaxivity·C. See `concentration_mm`'s arguments."""
    added_hz = protocol.relaxivity * concentration_mm(values, input_values, protocol, fine_s)
    return spoiled_gradient_echo(1 / values["t1_s"] + added_hz, protocol) * values["proton_density"]

"""From each voxel's parameters to its signal in each frame.

    C(t) = vp·Ca(t) + Ktrans ∫ [f·Ca(τ) + (1 - f)·Cv(τ)] exp(-Ktrans (t - τ) / ve) dτ

Tofts has vp = 0 and f = 1, extended Tofts frees vp, and the dual-input liver model frees f.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev

from autoprotocol.dce import inputs
from autoprotocol.dce.protocol import Protocol
from autoprotocol.forward.model import Prior

RANGES = {
    "proton_density": Prior(-40, 40),  # over a typical voxel's; ringing makes some negative
    "t1_s": Prior(0.01, 20, "log"),
    "ktrans_per_min": Prior(1e-4, 20, "log"),
    "ve": Prior(0.01, 1),
    "vp": Prior(0, 1),
    "arterial_fraction": Prior(0, 1),
}
_TERMS = 28
_RATES = Prior(0.05 / 60, 2001 / 60, "log")  # of Ktrans / ve plus the lower end, in 1/s
_EVEN_HZ = 0.01
_NODES = chebyshev.chebpts1(_TERMS)
_NODES_HZ = _RATES.at((_NODES + 1) / 2) - _RATES.low
_TO_TERMS = np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1)) * (1 + _EVEN_HZ / _NODES_HZ)
_STEP_S, _MOST_STEPS = 0.25, 8000


def fine_times(time_s: np.ndarray) -> np.ndarray:
    """Evenly spaced, for the integrals."""
    steps = int(np.clip(np.ptp(time_s) / _STEP_S, 2, _MOST_STEPS))
    return np.linspace(time_s[0], time_s[-1], steps + 1)


def concentration_mm(
    values: Mapping[str, Any], given: dict[str, Array], protocol: Protocol, fine_s: np.ndarray
) -> Array:
    """(frame, voxel). `given` are the input functions' values.

    The integral is smooth in the rate, so all voxels share one Chebyshev series of it.
    """
    step_s = fine_s[1] - fine_s[0]
    both = [
        of(given, protocol, fine_s - step_s / 2) for of in (inputs.arterial_mm, inputs.portal_mm)
    ]
    at_nodes = inputs.washed(jnp.stack(both, axis=1)[..., None], _NODES_HZ * step_s)
    place = (protocol.time_s - fine_s[0]) / step_s
    before = jnp.minimum(place.astype(int), len(fine_s) - 2)
    beyond = (place - before)[:, None, None]
    at_frames = (at_nodes[before] * (1 - beyond) + at_nodes[before + 1] * beyond) @ _TO_TERMS.T

    ktrans, share = values["ktrans_per_min"] / 60, values["arterial_fraction"]
    rate = ktrans / values["ve"]
    place = jnp.log(rate / _RATES.low + 1) / np.log(_RATES.high / _RATES.low)
    angle = jnp.arccos(jnp.clip(2 * place - 1, -0.999999, 0.999999))
    terms = jnp.cos(np.arange(_TERMS)[:, None] * angle) * (ktrans / (rate + _EVEN_HZ))
    plasma = inputs.arterial_mm(given, protocol, protocol.time_s)
    shapes = jnp.column_stack([at_frames.reshape(len(plasma), -1), plasma])
    return shapes @ jnp.vstack([terms * share, terms * (1 - share), values["vp"]])


def spoiled_gradient_echo(r1_hz: Array | np.ndarray, protocol: Protocol) -> Array:
    """The steady state over the proton density, for R1 of (frame, voxel)."""
    flip = jnp.deg2rad(protocol.flip_deg)[:, None]
    regained = jnp.expm1(protocol.tr_s * r1_hz)
    return jnp.sin(flip) * regained / (regained + 2 * jnp.sin(flip / 2) ** 2)


def signals(
    values: Mapping[str, Any], given: dict[str, Array], protocol: Protocol, fine_s: np.ndarray
) -> Array:
    added_hz = protocol.relaxivity * concentration_mm(values, given, protocol, fine_s)
    return values["proton_density"] * spoiled_gradient_echo(1 / values["t1_s"] + added_hz, protocol)

"""The unknowns of a scan, and the images that they give, with their derivatives."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from autoprotocol.dce import inputs, kinetics
from autoprotocol.dce.protocol import Protocol
from autoprotocol.forward.distributions import Interval
from autoprotocol.runtime import compiler

MODELS = ("tofts", "extended-tofts", "liver")
N_INPUT = len(inputs.NAMES)
"""The number of the input functions' parameters, which all voxels share."""
N_TISSUE = len(kinetics.RANGES)
"""The number of each voxel's own parameters."""


class Unknowns(NamedTuple):
    """All that is fitted, on unbounded scales."""

    scores: Float[np.ndarray, " input"]
    """The input functions' parameters, as standard scores under their prior."""
    logits: Float[np.ndarray, "parameter voxel"]
    """The logit of each tissue parameter's unit value, which runs from 0 to 1 across its range."""

    @classmethod
    def of(cls, flat: Float[np.ndarray, "*batch unknown"]) -> Unknowns:
        """The inverse of `flat`, in float32."""
        flat = flat.ravel().astype(np.float32)
        return cls(flat[:N_INPUT], flat[N_INPUT:].reshape(N_TISSUE, -1))

    @property
    def flat(self) -> Float[np.ndarray, " unknown"]:
        """The scores and then the logits, as one vector."""
        return np.append(self.scores, self.logits)


class Setting(NamedTuple):
    """All that the images depend on besides the unknowns."""

    protocol: Protocol
    fine_s: Float[np.ndarray, " time"]
    """From `kinetics.fine_times`."""
    peak_s: float
    """When the bolus is expected."""
    typical_density: float
    fixed_values: Float[np.ndarray, "parameter voxel"]
    """The unit value of each parameter where it is not free."""


def models_of(is_free: Bool[np.ndarray, "parameter voxel"]) -> Int[np.ndarray, " voxel"]:
    """Each voxel's index in `MODELS`. Each but the first frees one of the last two parameters."""
    return is_free[-2] + 2 * is_free[-1]


def ranges_of(typical_density: float) -> dict[str, Interval]:
    """Each parameter's range, with that of the proton density on the images' scale."""
    relative = kinetics.RANGES["proton_density"]
    density = Interval(typical_density * relative.low, typical_density * relative.high)
    return kinetics.RANGES | {"proton_density": density}


def values_of(
    unit_values: Float[Array | np.ndarray, " parameter *batch"], typical_density: float
) -> dict[str, Float[np.ndarray, "*batch"]]:
    """The tissue parameters by name and in their own units, from their unit values."""
    ranges = ranges_of(typical_density)
    return {name: prior.at(x) for (name, prior), x in zip(ranges.items(), unit_values)}


def _from_unit_values(
    setting: Setting,
    scores: Float[Array | np.ndarray, " input"],
    unit_values: Float[Array, "parameter voxel"],
) -> Float[Array, "frame voxel"]:
    values = values_of(unit_values, setting.typical_density)
    input_values = inputs.values_of(scores, setting.peak_s)
    return kinetics.signals(values, input_values, setting.protocol, setting.fine_s)


def _images(
    setting: Setting, is_free: Bool[Array, "parameter voxel"], unknowns: Unknowns
) -> Float[Array, "frame voxel"]:
    unit_values = jnp.where(is_free, jax.nn.sigmoid(unknowns.logits), setting.fixed_values)
    return _from_unit_values(setting, unknowns.scores, unit_values)


images = compiler.jit(_images)


@compiler.jit
def images_vjp(
    setting: Setting,
    is_free: Bool[Array, "parameter voxel"],
    unknowns: Unknowns,
    image_gradient: Float[Array, "frame voxel"],
) -> Unknowns:
    """Turn a gradient with respect to the images into one with respect to the unknowns."""
    return jax.vjp(functools.partial(_images, setting, is_free), unknowns)[1](image_gradient)[0]


@compiler.jit
def images_jvp(
    setting: Setting,
    scores: Float[Array, " input"],
    unit_values: Float[Array, "parameter voxel"],
    direction: Float[Array, " input+parameter"],
) -> Float[Array, "frame voxel"]:
    """The images' derivative along a direction of the scores and of all voxels' unit values."""
    tangents = direction[:N_INPUT], jnp.broadcast_to(direction[N_INPUT:, None], unit_values.shape)
    return jax.jvp(functools.partial(_from_unit_values, setting), (scores, unit_values), tangents)[
        1
    ]


@compiler.jit
def input_curves(
    setting: Setting, scores: Float[Array, "chain draw input"]
) -> dict[str, Float[Array, "chain draw time"]]:
    """The arterial and the portal plasma concentration in mM, at `setting.fine_s`."""

    def curves(scores: Array) -> dict[str, Array]:
        arguments = inputs.values_of(scores, setting.peak_s), setting.protocol, setting.fine_s
        return {"arterial": inputs.arterial_mm(*arguments), "portal": inputs.portal_mm(*arguments)}

    return jax.vmap(jax.vmap(curves))(scores)

"""One path of the network: a U-Net that chooses how each value is averaged with its neighbours.

It predicts averaging weights, not values, so it cannot invent features that the data do not hold.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen
from jax import Array
from jaxtyping import Float, PRNGKeyArray, PyTree

from autoprotocol.denoising.unet import Kernel, UNet

MULTIPLE = 8
"""The height and the width must be multiples of this, where the kernel spans them."""
_SCALES = 5
_MAX_CHANGE_SD = 6.0  # the largest change of a value, in standard deviations of its noise


class Planes(NamedTuple):
    """The input of a path."""

    values: Float[Array | np.ndarray, "batch component height width"]
    """Components that only pad the array are 0."""
    precision: Float[Array | np.ndarray, "batch 1 height width"]
    """The inverse variance of the noise, and 0 outside the object."""
    correlation: Float[Array | np.ndarray, "batch 1 1 1"]
    """The correlation coefficient of the noise in adjacent voxels."""


class Path(linen.Module):
    """Denoises `Planes` by adaptive averaging at several scales. Its fields are the `UNet`'s."""

    kernel: Kernel
    widths: tuple[int, ...]

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes of the planes that the kernel spans."""
        return tuple(axis for axis in (2, 3) if self.kernel[axis - 1] > 1)

    def first_weights(self, key: PRNGKeyArray) -> dict[str, PyTree]:
        """The initial weights, with which every value is averaged alike."""
        ones = jnp.ones((1, 1, MULTIPLE, MULTIPLE))
        planes = Planes(ones, ones, jnp.zeros((1, 1, 1, 1)))
        return dict(self.init(key, planes)["params"])

    @linen.compact
    def __call__(self, planes: Planes) -> Float[Array, "batch component height width"]:
        values, precision, _ = map(jnp.asarray, planes)
        hidden = UNet(self.kernel, self.widths, name="unet")(self._features(planes))
        count = _SCALES * (3 ** len(self.axes) + 2) + 1
        head = self.param("head", linen.initializers.zeros, (count, self.widths[0]))
        bias = self.param("bias", linen.initializers.zeros, (count,))
        outputs = jnp.einsum("of,bchwf->obchw", head, hidden) + bias.reshape(-1, 1, 1, 1, 1)
        taps = [x for x in itertools.product((-1, 0, 1), repeat=len(self.axes)) if any(x)]
        safe_precision = jnp.where(precision > 0, precision, 1)
        smooth = values
        change = jnp.zeros_like(values)
        for scale, controls in enumerate(jnp.split(outputs[1:], _SCALES)):
            gate = controls[0]
            joint_exponent = controls[1]
            component_exponent = controls[2]
            logits = controls[3:]
            shifts = [[2**scale * n for n in tap] for tap in taps]
            differences = jnp.stack([self._shifted(smooth, x) for x in shifts]) - smooth
            relative = jnp.stack([self._shifted(precision, x) for x in shifts]) / safe_precision
            squares = (
                jax.lax.stop_gradient(differences) ** 2 * precision * 2 ** (len(self.axes) * scale)
            )
            logits += 1 - (1 + component_exponent) / 2 * jnp.log(1 + squares / 8)
            logits -= (
                (1 + joint_exponent) / 2 * jnp.log(1 + squares.sum(axis=2, keepdims=True) / 64)
            )
            weights = jnp.exp(jnp.minimum(logits, 20)) * relative
            step = (weights * differences).sum(axis=0) / (1 + weights.sum(axis=0))
            smooth += step
            change += (0.9**scale + gate) * step
        change -= outputs[0] * smooth / (1 + smooth**2 * precision * 16)
        max_change = _MAX_CHANGE_SD / jnp.sqrt(safe_precision)
        return values + jnp.clip(change, -max_change, max_change)

    def _features(self, planes: Planes) -> Float[Array, "batch component height width feature"]:
        """Each scale's detail divided by its noise: locally, in all components, and on average."""
        values, precision, correlation = map(jnp.asarray, planes)
        inside = precision > 0
        features = []
        total = values * precision
        weight = precision
        smooth = values
        for scale in range(_SCALES):
            total = self._blurred(total, 2**scale)
            weight = self._blurred(weight, 2**scale)
            finer = smooth
            smooth = total / jnp.maximum(weight, 1e-20)
            detail = (finer - smooth) * jnp.sqrt(precision) * 2 ** (len(self.axes) * scale / 2)
            energy = jnp.log(1 + detail**2)
            mean_energy = energy.sum(axis=(2, 3), keepdims=True) / jnp.maximum(
                inside.sum(axis=(2, 3), keepdims=True), 1
            )
            joint_energy = jnp.log(1 + (detail**2).sum(axis=1, keepdims=True) / 8)
            features += [_signed_log(detail), joint_energy / 2, jnp.log(mean_energy + 0.05) + 0.5]
        features += [_signed_log(16 * smooth * jnp.sqrt(precision)) / 4, inside, 2 * correlation]
        return jnp.stack(jnp.broadcast_arrays(*features), axis=-1) * inside[..., None]

    def _blurred(self, x: Array, distance: int) -> Array:
        for axis in self.axes:
            along = [distance * (other == axis) for other in self.axes]
            x = x / 2 + (self._shifted(x, along) + self._shifted(x, [-n for n in along])) / 4
        return x

    def _shifted(self, x: Array, distances: list[int]) -> Array:
        clipped = {
            axis: max(-x.shape[axis], min(n, x.shape[axis]))
            for axis, n in zip(self.axes, distances)
        }
        return jax.lax.pad(
            x, 0.0, [(clipped.get(i, 0), -clipped.get(i, 0), 0) for i in range(x.ndim)]
        )


def _signed_log(x: Array) -> Array:
    """Linear near 0 and logarithmic beyond."""
    return jnp.sign(x) * jnp.log(1 + jnp.abs(x))

"""A 3D U-Net over (batch, depth, height, width, feature)."""

import math

import jax
import jax.numpy as jnp
from flax import linen
from jax import Array
from jaxtyping import Float

Kernel = tuple[int, int, int]


class Convolution(linen.Module):
    """A residual block. Depth is folded into the features: XLA's 2D kernels are 4 times faster."""

    kernel: Kernel

    @linen.compact
    def __call__(
        self, x: Float[Array, "batch depth height width feature"]
    ) -> Float[Array, "batch depth height width feature"]:
        kernel_depth, kernel_height, kernel_width = self.kernel
        depth = x.shape[1]
        features = x.shape[-1]
        initializer = linen.initializers.variance_scaling(0.5, "fan_in", "normal")
        weights = self.param("weights", initializer, (math.prod(self.kernel) * features, features))
        bias = self.param("bias", linen.initializers.zeros, (features,))
        padded = jnp.pad(linen.silu(x), [(0, 0), (kernel_depth // 2,) * 2, (0, 0), (0, 0), (0, 0)])
        folded = jnp.concatenate([padded[:, i : i + depth] for i in range(kernel_depth)], axis=-1)
        residual = jax.lax.conv_general_dilated(
            folded.reshape(-1, *folded.shape[2:]),
            weights.reshape(kernel_height, kernel_width, -1, features),
            (1, 1),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return x + residual.reshape(x.shape) + bias


class UNet(linen.Module):
    """Each level halves the height and the width, if the kernel spans them."""

    kernel: Kernel
    widths: tuple[int, ...]
    """The features at each level."""

    @linen.compact
    def __call__(
        self, x: Float[Array, "batch depth height width input"]
    ) -> Float[Array, "batch depth height width feature"]:
        pool_y, pool_x = (min(n, 2) for n in self.kernel[1:])
        levels = [linen.Dense(self.widths[0], name="stem")(x)]
        for level, features in enumerate(self.widths[1:]):
            *lead, height, width, _ = levels[-1].shape
            x = linen.silu(levels[-1]).reshape(
                *lead, height // pool_y, pool_y, width // pool_x, pool_x, -1
            )
            x = x.swapaxes(3, 4).reshape(*x.shape[:3], width // pool_x, -1)
            x = linen.Dense(features, name=f"down.{level}")(x)
            levels.append(Convolution(self.kernel, name=f"encoder.{level}")(x))
        x = Convolution(self.kernel, name=f"decoder.{len(levels) - 1}")(levels.pop())
        for level, skipped in reversed(list(enumerate(levels))):
            x = linen.Dense(pool_y * pool_x * self.widths[level], name=f"up.{level}")(linen.silu(x))
            x = x.reshape(*x.shape[:-1], pool_y, pool_x, -1).swapaxes(3, 4).reshape(skipped.shape)
            x = Convolution(self.kernel, name=f"decoder.{level}")(skipped + x)
        return linen.silu(x)

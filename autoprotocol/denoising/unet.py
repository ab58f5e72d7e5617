"""A 3D U-Net over (batch, depth, height, width, feature)."""

import itertools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

Kernel = tuple[int, int, int]


class Convolution(nnx.Module):
    """A residual step. Depth is folded into the features: XLA's 2D kernels are 4 times faster."""

    def __init__(self, kernel: Kernel, width: int, rngs: nnx.Rngs) -> None:
        self.kernel = kernel
        start = nnx.initializers.variance_scaling(0.5, "fan_in", "normal")
        self.weights = nnx.Param(start(rngs.params(), (math.prod(kernel) * width, width)))
        self.bias = nnx.Param(jnp.zeros(width))

    def __call__(self, x: Array) -> Array:
        (deep, high, wide), depth = self.kernel, x.shape[1]
        padded = jnp.pad(nnx.silu(x), [(0, 0), (deep // 2,) * 2, (0, 0), (0, 0), (0, 0)])
        folded = jnp.concatenate([padded[:, i : i + depth] for i in range(deep)], axis=-1)
        step = jax.lax.conv_general_dilated(
            folded.reshape(-1, *folded.shape[2:]),
            self.weights[...].reshape(high, wide, -1, x.shape[-1]),
            (1, 1),
            "SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        return x + step.reshape(x.shape) + self.bias[...]


class UNet(nnx.Module):
    """Each level halves the height and the width, if the kernel spans them."""

    def __init__(
        self, kernel: Kernel, inputs: int, widths: tuple[int, ...], rngs: nnx.Rngs
    ) -> None:
        self.factors = tuple(min(n, 2) for n in kernel[1:])
        area, pairs = math.prod(self.factors), list(itertools.pairwise(widths))
        self.stem = nnx.Linear(inputs, widths[0], rngs=rngs)
        self.down = nnx.List([nnx.Linear(area * a, b, rngs=rngs) for a, b in pairs])
        self.up = nnx.List([nnx.Linear(b, area * a, rngs=rngs) for a, b in pairs])
        self.encoder = nnx.List([Convolution(kernel, n, rngs) for n in widths[1:]])
        self.decoder = nnx.List([Convolution(kernel, n, rngs) for n in widths])

    def __call__(self, x: Array) -> Array:
        (high, wide), levels = self.factors, [self.stem(x)]
        for down, step in zip(self.down, self.encoder):
            *lead, height, width, _ = levels[-1].shape
            x = nnx.silu(levels[-1]).reshape(*lead, height // high, high, width // wide, wide, -1)
            levels.append(step(down(x.swapaxes(3, 4).reshape(*x.shape[:3], width // wide, -1))))
        x = self.decoder[-1](levels.pop())
        for up, step, skipped in reversed(list(zip(self.up, self.decoder, levels))):
            x = up(nnx.silu(x)).reshape(*x.shape[:-1], high, wide, -1).swapaxes(3, 4)
            x = step(skipped + x.reshape(skipped.shape))
        return nnx.silu(x)

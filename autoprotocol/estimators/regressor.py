"""A multilayer perceptron that gives a mean and a standard deviation for each output."""

import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, struct
from flax.traverse_util import path_aware_map
from jax import Array
from jaxtyping import Float

type Weights = dict[str, Any]
"""Flax's nested parameters."""

NOISE_REACH = 4
"""Training sees noise from this many times below the scenario's to this many times above."""
_SPREAD_HIDDEN = 32
# A GPU would otherwise round to ten bits, which is coarser than a good map.
_Dense = functools.partial(linen.Dense, precision="highest")


class Perceptron(linen.Module):
    """Its layers' names are those in a run's network.safetensors."""

    hidden: tuple[int, ...]
    outputs: int
    residual_layers: int = 0
    """Before the last hidden layer."""

    @linen.compact
    def __call__(
        self, x: Float[Array, "voxel input"], level: Float[Array, " voxel"] | None = None
    ) -> tuple[Float[Array, "voxel output"], Float[Array, "voxel output"]]:
        """Return means and log standard deviations.

        `level` is the log of each voxel's noise divided by the scenario's.
        """
        widths = (x.shape[-1], *self.hidden, _SPREAD_HIDDEN)
        by_noise = [
            self.param(f"by_noise.{i}", linen.initializers.zeros, (width,), jnp.float32)
            for i, width in enumerate(widths)
        ]
        reach = math.log(NOISE_REACH)
        above = 0.0 if level is None else jnp.maximum(level[:, None], -reach)
        shifts = [0.0 if level is None else jnp.minimum(above, reach) * row for row in by_noise]

        x *= 1 + shifts[0]
        for index, width in enumerate(self.hidden):
            if index == len(self.hidden) - 1:
                for residual in range(self.residual_layers):
                    x += linen.silu(_Dense(x.shape[-1], name=f"residuals.{residual}")(x))
            x = linen.silu(_Dense(width, name=f"layers.{index}")(x) + shifts[index + 1])
        # The deviation reads the features and does not shape them, so it costs the mean nothing.
        spread = _Dense(_SPREAD_HIDDEN, name="spread")(jax.lax.stop_gradient(x))
        log_sd = _Dense(self.outputs, name="log_sd")(jnp.tanh(spread + shifts[-1]))
        return _Dense(self.outputs, name="mean")(x), log_sd - 3 + above

    def first_weights(self, inputs: int, rng: np.random.Generator | None) -> Weights:
        """Random hidden layers and zeros elsewhere; without `rng`, all zeros.

        NumPy draws them, since JAX would compile a draw for each shape.
        """

        def drawn(path: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> Array:
            is_random = path[-1] == "kernel" and not path[0].startswith(("mean", "residuals"))
            values = np.zeros(like.shape)
            if rng and is_random:
                values = rng.normal(0, like.shape[0] ** -0.5, like.shape)
            return jax.device_put(values.astype(np.float32))

        shapes = jax.eval_shape(lambda: self.init(jax.random.key(0), jnp.zeros((1, inputs))))
        return dict(path_aware_map(drawn, shapes["params"]))


class Regressor(struct.PyTreeNode):
    """Inputs to the means and log deviations of some parameters, each scaled to [-½, ½]."""

    perceptron: Perceptron = struct.field(pytree_node=False)
    weights: Weights
    centre: Float[Array, " input"]
    """With `rotation`, the whitening of the inputs. It is measured, and not trained."""
    rotation: Float[Array, "input input"]

    @classmethod
    def untrained(
        cls, inputs: int, perceptron: Perceptron, rng: np.random.Generator | None
    ) -> Self:
        """It passes its inputs on unwhitened."""
        unchanged = jax.device_put((np.zeros(inputs, np.float32), np.eye(inputs, dtype=np.float32)))
        return cls(perceptron, perceptron.first_weights(inputs, rng), *unchanged)

    def deepened(self, layers: int) -> Self:
        """With residual layers, which change nothing until they are trained."""
        perceptron = self.perceptron.clone(residual_layers=layers)
        weights = perceptron.first_weights(len(self.centre), None) | self.weights
        return self.replace(perceptron=perceptron, weights=weights)

    def __call__(
        self, inputs: Float[Array, "voxel input"], level: Float[Array, " voxel"] | None = None
    ) -> tuple[Float[Array, "voxel output"], Float[Array, "voxel output"]]:
        """Whiten the inputs, and apply the perceptron."""
        whitened = jnp.matmul(inputs - self.centre, self.rotation, precision="highest")
        mean, log_sd = self.perceptron.apply({"params": self.weights}, whitened, level)
        return mean, jnp.asarray(log_sd)


def whitening(
    examples: Float[Array | np.ndarray, "voxel input"], noise_variance: float
) -> tuple[Float[Array, " input"], Float[Array, "input input"]]:
    """A centre and a rotation that decorrelate inputs, which differ in very few directions.

    The noise is a floor on each variance, since normalizing leaves one direction with none.
    """
    examples = np.asarray(examples, np.float64)
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(examples.T)))
    scales = np.sqrt(np.maximum(variances, 0) + max(noise_variance, 1e-12))
    return jnp.asarray(examples.mean(axis=0)), jnp.asarray(directions / scales)

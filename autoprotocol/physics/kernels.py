"""Arithmetic that is written out, so that XLA's CPU backend vectorizes it over voxels."""

import functools
import math
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

type PerVoxel = Float[Array | np.ndarray, "*#voxel"] | float
"""One number for all voxels, or one for each."""


def product(
    left: Float[Array, "i k *batch"], right: Float[Array, "k j *batch"]
) -> Float[Array, "i j *batch"]:
    """The matrix product, as a sum of elementwise products that is vectorized over the batch."""
    terms = (left[:, k, None] * right[None, k] for k in range(left.shape[1]))
    return functools.reduce(operator.add, terms)


def sin_cos(
    angle_rad: Float[Array, "*shape"],
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Sine and cosine, exact to rounding, by Taylor series: XLA's are not vectorized on a CPU."""
    angle = angle_rad - 2 * math.pi * jnp.round(angle_rad / (2 * math.pi))
    square = angle**2
    sin = cos = jnp.zeros((), square.dtype)
    for n in reversed(range(15 if square.dtype == jnp.float64 else 10)):
        sin = sin * square + (-1) ** n / math.factorial(2 * n + 1)
        cos = cos * square + (-1) ** n / math.factorial(2 * n)
    return sin * angle, cos


def chebyshev_series(
    coefficients: Sequence[float] | Float[Array | np.ndarray, "degree ..."],
    x: Float[Array, "*shape"],
) -> Float[Array, "*shape"]:
    """Σ cₙ Tₙ(x), by Clenshaw's recurrence. The first axis of `coefficients` is the degree n."""
    b1 = b2 = jnp.zeros((), x.dtype)
    for coefficient in coefficients[:0:-1]:
        b0 = coefficient + 2 * x * b1 - b2
        b2 = b1
        b1 = b0
    return coefficients[0] + x * b1 - b2

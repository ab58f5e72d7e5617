"""Operations that XLA's CPU backend needs help with."""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def once(value: Array) -> Array:
    """The value itself, computed once however many times it is used. So are its derivatives.

    XLA's CPU backend copies cheap arithmetic into every kernel that needs the result, even across
    an optimization barrier. It does not copy a division, so this divides by ones that it cannot
    see. Results never depend on it; the analytical solver's speed does.
    """
    return _once_p.bind(value) if jnp.ndim(value) else value


def product(left: Array, right: Array) -> Array:
    """(i, k, *batch) times (k, j, *batch), as a sum that is vectorized over the batch."""
    terms = (left[:, k, None] * right[None, k] for k in range(left.shape[1]))
    return functools.reduce(operator.add, terms)


def sin_cos(angle_rad: Array) -> tuple[Array, Array]:
    """Exact to rounding, by Taylor series: XLA's own sine is not vectorized on a CPU."""
    angle = angle_rad - 2 * math.pi * jnp.round(angle_rad / (2 * math.pi))
    square = angle**2
    sin = cos = jnp.zeros((), square.dtype)
    for n in reversed(range(15 if square.dtype == jnp.float64 else 10)):
        sin = sin * square + (-1) ** n / math.factorial(2 * n + 1)
        cos = cos * square + (-1) ** n / math.factorial(2 * n)
    return sin * angle, cos


def chebyshev_series(coefficients: Any, x: Array) -> Array:
    """By Clenshaw's recurrence. The first axis runs over the degrees."""
    b1 = b2 = jnp.zeros((), x.dtype)
    for coefficient in coefficients[:0:-1]:
        b1, b2 = coefficient + 2 * x * b1 - b2, b1
    return coefficients[0] + x * b1 - b2


def _divide_by_hidden_ones(value: Array) -> Array:
    return value / jax.lax.optimization_barrier(jnp.ones_like(value))


_once_p = Primitive("once")
_once_p.def_impl(lambda value: value)
_once_p.def_abstract_eval(lambda value: value)
ad.deflinear2(_once_p, lambda cotangent, _: [_once_p.bind(ad.instantiate_zeros(cotangent))])
batching.defvectorized(_once_p)
mlir.register_lowering(_once_p, lambda _, value: [value])
mlir.register_lowering(
    _once_p, mlir.lower_fun(_divide_by_hidden_ones, multiple_results=False), platform="cpu"
)

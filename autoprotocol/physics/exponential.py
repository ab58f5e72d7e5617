"""exp(A) - I for many small matrices, differentiable in any mode and to any order.

Matrices are (row, column, *batch): with the batch last, a product is a sum of elementwise
products, which XLA vectorizes. The method is scaling and squaring: a Taylor step on A / 2ˢ and
then s doublings E ← 2E + E². Leaving out the identity keeps the slow modes' digits in float32.

The number of doublings depends on the data, so reverse mode cannot go through the loop. It need
not: tr(G · Dᵏexp(A)[D₁ … Dₖ]) is symmetric in G and all the Dᵢ, so the adjoint of each derivative
is that derivative again. One primitive stands for all orders, and stores nothing between passes.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Float

from autoprotocol.physics.kernels import product
from autoprotocol.runtime.compiler import as_one_kernel, materialize

_CPU_BLOCK_ENTRIES = 2048


def expm1(matrix: Float[Array, "n n *batch"]) -> Float[Array, "n n *batch"]:
    """exp(A) - I for each matrix A of a batch."""
    return _derivative(matrix.reshape(*matrix.shape[:2], -1)).reshape(matrix.shape)


def cache_width(rows: int) -> int:
    """How many square matrices with this many rows fit the first-level cache together."""
    return 16 * max(1, _CPU_BLOCK_ENTRIES // (16 * rows * rows))


def is_exponential(primitive: Primitive, *_: object, **__: object) -> bool:
    """A `jax.checkpoint` policy: exponentials are worth storing, all else is cheap to redo."""
    return primitive is _derivative_p


def _scale_and_double(matrix: Float[Array, "n n batch"]) -> Float[Array, "n n batch"]:
    # At this norm the first term that Taylor's series omits is about the rounding error.
    largest_step = (math.factorial(9) * float(jnp.finfo(matrix.dtype).eps)) ** (1 / 8)
    norms = jax.lax.stop_gradient(sum(jnp.abs(column) for column in matrix.swapaxes(0, 1)))
    norm = jnp.max(jnp.where(jnp.isfinite(norms), norms, 0))  # a NaN voxel spoils only itself
    doublings = jnp.maximum(jnp.frexp(norm / largest_step)[1], 0)

    step = materialize(matrix * jnp.ldexp(jnp.ones((), matrix.dtype), -doublings))
    return jax.lax.fori_loop(0, doublings, lambda _, e: 2 * e + product(e, e), _taylor(step))


def _taylor(a: Float[Array, "n n batch"]) -> Float[Array, "n n batch"]:
    """exp(A) - I to eighth order, in three products (Bader, Blanes and Casas, 2019)."""
    root = math.sqrt(177)
    a2 = materialize(product(a, a))
    a4 = materialize(product(a2, materialize((1 + root) / 528 * (4 * a + a2))))
    left = materialize(2 / 3 * a2 + a4)
    right = 11 * (root - 1) / 840 * a + 11 * (root - 9) / 3360 * a2 + (89 - root) / 2240 * a4
    linear = a + (857 - 58 * root) / 630 * a2 + (29 * root - 271) / 210 * left
    return linear + product(left, materialize(right))


def _evaluate(matrix: Array, *directions: Array, copies: int = 1) -> Array:
    """`_derivative`. If the batch repeats its matrices `copies` times, they are doubled once."""
    if copies > 1:
        distinct = matrix[..., : matrix.shape[2] // copies]
        by_copy = (x.reshape(*x.shape[:2], copies, -1) for x in directions)
        for_each_copy = jax.vmap(functools.partial(_evaluate, distinct), 2, 2)
        return for_each_copy(*by_copy).reshape(matrix.shape)
    function: Callable[[Array], Array] = _scale_and_double
    for direction in directions:
        function = functools.partial(_directional, function, direction)
    return function(matrix)


def _directional(function: Callable[[Array], Array], direction: Array, matrix: Array) -> Array:
    return jax.jvp(function, (matrix,), (direction,))[1]


def _evaluate_in_blocks(*operands: Array, copies: int) -> Array:
    n, _, size = operands[0].shape
    width = cache_width(n)
    if size <= width * copies:
        return _evaluate(*operands, copies=copies)

    def fill(index: Array, result: Array) -> Array:
        start = index * width  # JAX moves the last block back, to overlap its neighbour
        block = (jax.lax.dynamic_slice_in_dim(x, start, width, 2) for x in operands)
        return jax.lax.dynamic_update_slice_in_dim(result, _evaluate(*block), start, 2)

    return jax.lax.fori_loop(0, math.ceil(size / width), fill, jnp.zeros_like(operands[0]))


def _on_cpu(*operands: Array, copies: int) -> Array:
    return as_one_kernel(functools.partial(_evaluate_in_blocks, copies=copies))(*operands)


def _derivative(
    matrix: Float[Array, "n n batch"], *directions: Float[Array, "n n batch"], copies: int = 1
) -> Float[Array, "n n batch"]:
    """The k-th directional derivative Dᵏ(exp - I)(A)[D₁ … Dₖ], for k ≥ 0."""
    return _derivative_p.bind(matrix, *directions, copies=copies)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], **_: int) -> tuple[Array, Array]:
    # A's tangent is one more direction; a direction's tangent replaces that direction.
    terms = (
        _derivative(*(x for j, x in enumerate(primals) if j == 0 or j != i), tangent)
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    )
    return _derivative(*primals), functools.reduce(operator.add, terms)


def _transpose(cotangent: Array | ad.Zero, *operands: Any, **_: int) -> list[Array | None]:
    fixed = (x for x in operands if not ad.is_undefined_primal(x))
    adjoint = _derivative(*fixed, ad.instantiate_zeros(cotangent).swapaxes(0, 1)).swapaxes(0, 1)
    return [adjoint if ad.is_undefined_primal(x) else None for x in operands]


def _batch(operands: Sequence[Array], axes: Sequence[int | None], **_: int) -> tuple[Array, int]:
    stacked = jax.vmap(lambda *xs: xs, in_axes=tuple(axes), out_axes=2)(*operands)
    shape = stacked[0].shape
    flat = (x.reshape(*shape[:2], -1) for x in stacked)
    return _derivative(*flat, copies=shape[2] if axes[0] is None else 1).reshape(shape), 2


_derivative_p = Primitive("expm1_derivative")
_derivative_p.def_impl(jax.jit(_derivative, static_argnames="copies"))
_derivative_p.def_abstract_eval(lambda matrix, *_, **__: matrix.update(weak_type=False))
ad.primitive_jvps[_derivative_p] = _jvp
ad.primitive_transposes[_derivative_p] = _transpose
batching.primitive_batchers[_derivative_p] = _batch
mlir.register_lowering(_derivative_p, mlir.lower_fun(_evaluate, multiple_results=False))
mlir.register_lowering(
    _derivative_p,
    mlir.lower_fun(_on_cpu, multiple_results=False),
    platform="cpu",
)

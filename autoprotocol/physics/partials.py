"""Derivatives of long calculations that have only a few inputs for each voxel.

Reverse mode would store every step of such a calculation. Its partial derivatives by forward mode
store nothing and compile as one kernel, and reverse mode then needs only their weighted sum.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Float, PyTree

from autoprotocol.runtime.compiler import as_one_kernel
from autoprotocol.runtime.devices import is_cpu

WORTH_STORING = "partials"
"""The name of the partial derivatives, for a `jax.checkpoint` policy."""
_MAX_PARTIALS = 6


def by_partials(
    function: Callable[..., Array], *arguments: PyTree, width: int
) -> Float[Array, "... voxel"]:
    """Evaluate `function(*arguments)`, with derivatives taken by forward mode.

    Args:
        function: Treats voxels independently, and returns an array of shape (..., voxel).
        *arguments: Each array among them is a scalar or of shape (..., voxel).
        width: A CPU takes up to this many voxels at a time, so that their work stays in its cache.
    """
    leaves, structure = jax.tree.flatten(arguments)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, Array)}

    def evaluate(values: dict[int, Array]) -> Array:
        return function(*jax.tree.unflatten(structure, (values.get(*x) for x in enumerate(leaves))))

    def jvp(primals: Sequence[dict], tangents: Sequence[dict]) -> tuple[Array, Any]:
        perturbed = {i: x for i, x in tangents[0].items() if not isinstance(x, SymbolicZero)}

        def directional(
            values: dict[int, Array], directions: dict[int, Array]
        ) -> tuple[Array, Array]:
            start = {i: values[i] for i in perturbed}
            return jax.jvp(lambda inputs: evaluate(values | inputs), (start,), (directions,))

        @functools.partial(_in_blocks, width)
        def partials(values: dict[int, Array]) -> tuple[Array, Array]:
            def partial(index: Array) -> tuple[Array, Array]:
                basis = {i: jnp.full_like(values[i], n == index) for n, i in enumerate(perturbed)}
                return directional(values, basis)

            return jax.vmap(partial, out_axes=(None, 0))(jnp.arange(len(perturbed)))

        if len(perturbed) > _MAX_PARTIALS or any(x.ndim > 1 for x in perturbed.values()):
            return directional(primals[0], perturbed)
        result, derivatives = checkpoint_name(partials(*primals), WORTH_STORING)
        return result, sum(derivative * x for derivative, x in zip(derivatives, perturbed.values()))

    solve = jax.custom_jvp(_in_blocks(width, evaluate))
    solve.defjvp(jvp, symbolic_zeros=True)
    return solve(arrays)


def _in_blocks(width: int, function: Callable[[dict[int, Array]], Any]) -> Callable[..., Any]:
    def blocked(values: dict[int, Array]) -> Any:
        voxels = max((x.shape[-1] for x in values.values() if x.ndim), default=1)
        count = math.ceil(voxels / width)
        if count == 1:
            return function(values)
        size = 16 * math.ceil(voxels / count / 16)
        padded = {
            i: jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, count * size - voxels)], mode="edge")
            for i, x in values.items()
            if x.shape[-1:] == (voxels,)
        }

        def block(start: Array) -> Any:
            sliced = {
                i: jax.lax.dynamic_slice_in_dim(x, start, size, -1) for i, x in padded.items()
            }
            return function(values | sliced)

        results = jax.lax.map(block, size * jnp.arange(count))
        return jax.tree.map(
            lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)[..., :voxels], results
        )

    return as_one_kernel(blocked, in_turn=True) if is_cpu() else function

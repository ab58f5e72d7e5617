"""Serializing and hashing trees of arrays, in a format that can run no code."""

import hashlib
from collections.abc import Mapping

import jax
import numpy as np
from jaxtyping import ArrayLike, PyTree
from safetensors.numpy import save


def packed(arrays: Mapping[str, ArrayLike]) -> bytes:
    """The content of a safetensors file that holds these arrays."""
    return save({name: np.asarray(x, order="C") for name, x in arrays.items()})


def digest(tree: PyTree) -> str:
    """A hash, in 16 hexadecimal digits, of a tree's array values and its other leaves' `repr`."""
    hasher = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            leaf = jax.random.key_data(leaf)
        is_array = isinstance(leaf, jax.Array | np.ndarray)
        hasher.update(np.asarray(leaf).tobytes() if is_array else repr(leaf).encode())
    return hasher.hexdigest()[:16]

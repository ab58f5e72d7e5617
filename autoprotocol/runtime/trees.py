"""Trees of arrays, as bytes that can run no code."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from safetensors.numpy import save


def packed(arrays: Mapping[str, Any]) -> bytes:
    """As a safetensors file."""
    return save({name: np.asarray(x, order="C") for name, x in arrays.items()})


def digest(tree: Any) -> str:
    """Of its arrays' values and its other leaves' text."""
    found = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            leaf = jax.random.key_data(leaf)
        is_array = isinstance(leaf, jax.Array | np.ndarray)
        found.update(np.asarray(leaf).tobytes() if is_array else repr(leaf).encode())
    return found.hexdigest()[:16]

"""The names that users give to estimators and their options. It imports no JAX."""

from typing import Literal, TypeAlias

from autoprotocol.errors import InputError

Method: TypeAlias = Literal[
    "network", "dictionary", "least-squares", "bayes", "self-supervised", "langevin"
]
Match: TypeAlias = Literal["dot-product", "euclidean", "zhou"]

EFFORTS = (0.01, 100)
ENTRY_COUNTS = (1, 10**8)
NOISE_LEVELS = (1e-6, 1)


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse an argument that is not from `low` to `high`."""
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g}. Give a value from {low:g} to {high:g}.")

"""The names that users give to estimators and their options. It imports no JAX."""

from typing import Literal

Method = Literal["network", "dictionary", "least-squares", "bayes", "self-supervised", "langevin"]
Match = Literal["dot-product", "euclidean", "zhou"]

EFFORTS = (0.01, 100)
ENTRY_COUNTS = (1, 10**8)
NOISE_LEVELS = (1e-6, 1)

"""The denoisers' names. It imports no JAX."""

from typing import Literal, TypeAlias

DenoiserName: TypeAlias = Literal["network", "pca", "mlsvd"]

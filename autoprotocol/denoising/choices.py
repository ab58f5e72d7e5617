"""The denoisers' names. It imports no JAX."""

from typing import Literal

DenoiserName = Literal["network", "pca", "mlsvd"]

"""From parameter values and a schedule to signals. `model` imports no JAX."""

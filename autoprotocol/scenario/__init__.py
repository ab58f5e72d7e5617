"""The scenario file: its keys, its checks and its templates. Nothing here imports JAX."""

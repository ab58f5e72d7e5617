"""Where work runs and what outlives it: cores, devices, processes, caches and checkpoints."""

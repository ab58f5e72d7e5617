"""Schedules, their limits and the events that they compile to. Nothing here imports JAX."""

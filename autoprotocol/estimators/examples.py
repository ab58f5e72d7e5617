"""Random tissues and their signals."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from autoprotocol.estimators.network import measure
from autoprotocol.estimators.voxels import Voxels, joined
from autoprotocol.forward.batches import Simulator, simulator
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import in_parallel

TOGETHER = 4096


class Examples(NamedTuple):
    values: dict[str, Any]
    signals: Any
    """Free of noise, which is drawn afresh for each use."""


def drawn(model: Model, simulate: Simulator, key: Array, voxels: int) -> Iterator[Examples]:
    """At least this many, in parts, on every core."""

    def part(key: Array) -> Examples:
        values = jax.device_get(draw(model, key, TOGETHER))
        return Examples(values, simulate(values))

    return in_parallel(part, jax.random.split(key, math.ceil(voxels / TOGETHER)))


def simulate_examples(
    model: Model,
    schedule: Schedule,
    key: Array,
    voxels: int,
    on_done: Callable[[float], None] = lambda done: None,
) -> Examples:
    """At least this many, by the numerical solver."""
    parts = []
    for part in drawn(model, simulator(model, schedule), key, voxels):
        parts.append(part)
        on_done(min(len(parts) * TOGETHER / voxels, 1))
    return joined(parts)


def scanned(model: Model, examples: Examples, key: Array, noise: float) -> Voxels:
    """As a scan with this noise would give them."""
    measured = jax.jit(measure, static_argnums=0)(
        model, examples.signals, examples.values, key, noise
    )
    signals, known = jax.device_get(measured)
    return Voxels(signals, known, np.full(len(signals), noise, np.float32), np.arange(len(signals)))

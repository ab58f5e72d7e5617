"""Random tissues and their signals."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from autoprotocol.estimators.network import measure
from autoprotocol.estimators.voxels import Voxels, joined
from autoprotocol.forward.batches import Simulator, in_batches, simulator
from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import batch_size, in_parallel
from autoprotocol.schedule.record import Schedule

_MEASURED = 2048
_measure = compiler.jit(measure, static_argnums=0)


class Examples(NamedTuple):
    """Simulated tissues, as NumPy or JAX arrays.

    Attributes:
        values: Every quantity that varies, by name, of shape (voxel,).
        signals: Of shape (voxel, image), divided by M0. Noise is drawn afresh for each use.
    """

    values: dict[str, Any]
    signals: Any


def part_size() -> int:
    """How many tissues are drawn at a time."""
    return batch_size(2**12, 2**15)


def drawn(model: Model, simulate: Simulator, key: Array, voxels: int) -> Iterator[Examples]:
    """Draw and simulate at least this many tissues, in parts, on every core."""

    def part(key: Array) -> Examples:
        values = jax.device_get(draw(model, key, part_size()))
        return Examples(values, simulate(values))

    return in_parallel(part, jax.random.split(key, math.ceil(voxels / part_size())))


def simulate_examples(
    model: Model,
    schedule: Schedule,
    key: Array,
    voxels: int,
    on_done: Callable[[float], None] = lambda done: None,
) -> Examples:
    """Draw at least this many tissues, and simulate them with the numerical solver."""
    parts = []
    for part in drawn(model, simulator(model, schedule), key, voxels):
        parts.append(part)
        on_done(min(len(parts) * part_size() / voxels, 1))
    return joined(parts)


def scanned(model: Model, examples: Examples, key: Array, noise: float) -> Voxels:
    """Add noise of this sd to the examples' signals, and errors to their known maps."""
    keys = (jax.random.fold_in(key, index) for index in itertools.count())
    # Drawing noise is slow to compile, so it has one shape, and only the values that it needs.
    values = {known.name: examples.values[known.name] for known in model.known}
    signals, known = in_batches(
        lambda *batch: _measure(model, *batch, next(keys), float(noise)),
        _MEASURED,
        examples.signals,
        values,
    )
    return Voxels(signals, known, np.full(len(signals), noise, np.float32), np.arange(len(signals)))

"""The forward model for NumPy code: any number of voxels, through one compiled shape."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from autoprotocol.forward.draws import draw
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.forward.signals import (
    chunk_size,
    inexact_images,
    is_numerical,
    mixed_signals,
    signals,
)
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import batch_size
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.block import Block
from autoprotocol.schedule.protocol import Protocol
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.saturation import Saturation
from autoprotocol.schedule.shapes import Shape

type Arrays = dict[str, np.ndarray]
type Simulator = Callable[[Mapping[str, np.ndarray]], np.ndarray]
"""From a value of every varying parameter for each voxel, to signals (voxel, image)."""

_signals = compiler.jit(signals.__wrapped__, static_argnums=(0, 3))  # type: ignore[attr-defined]
_mixed_signals = compiler.jit(mixed_signals, static_argnums=0)
_FEW_IMAGES = 15_000_000  # of water and one solute, whose matrices have seven rows
_PROBED_TISSUES = 4096
_TRAIN_VOXELS = 208
_GPU_VOXELS = 2**15
_DETAIL = 50  # stretches of a shape: a fit needs more accuracy than a design
_QUICK_IMAGES = 2**17  # of one call, in all its voxels together


def solver_for(model: Model, images: int) -> SolverName:
    """For few images in all voxels, compiling the analytical solver costs more than it saves."""
    rows = 4 + sum(1 if pool.lineshape else 3 for pool in model.pools)
    return "numerical" if images * (rows / 7) ** 3 <= _FEW_IMAGES else "auto"


def simulator(model: Model, schedule: Schedule, solver: SolverName = "numerical") -> Simulator:
    """`auto` is decided once, across the model's ranges, so every call plays the same physics."""
    if is_numerical(model.acquisition):
        solver = "numerical"
    if solver != "numerical":
        model = dataclasses.replace(model, acquisition=_in_detail(model.acquisition))
    play = functools.partial(_signals, model, schedule, solver=solver)
    if solver == "auto":
        inexact = inexact_images(model, schedule, draw(model, jax.random.key(0), _PROBED_TISSUES))
        if inexact.all() or not inexact.any():
            return simulator(model, schedule, "numerical" if inexact.any() else "analytical")
        play = functools.partial(_mixed_signals, model, schedule, inexact=inexact)
    size = min(chunk_size(model), _GPU_VOXELS)
    if not model.acquisition.is_plain:
        size = batch_size(_TRAIN_VOXELS, size)
    elif solver == "analytical":
        size *= max(_QUICK_IMAGES // size // schedule.images, 1)
    return lambda values: in_batches(play, size, {name: values[name] for name in model.varying})


def _in_detail(acquisition: Acquisition) -> Acquisition:
    """With more stretches for the analytical solver in each shaped saturation."""

    def detailed(block: Block) -> Block:
        if not isinstance(block, Saturation) or len(block.shape) == 1:
            return block
        return dataclasses.replace(block, shape=Shape(block.shape.values, detail=_DETAIL))

    segments = [
        dataclasses.replace(segment, blocks=[*map(detailed, segment.blocks)])
        for segment in acquisition.protocol.segments
    ]
    return acquisition._replace(protocol=Protocol(segments))


def in_batches(function: Callable[..., Any], size: int, *arguments: Any) -> Any:
    """`function` of trees of arrays over voxels, which it gets in float32 and `size` at a time."""
    count = len(jax.tree.leaves(arguments)[0])

    def batch(start: int) -> Any:
        def padded(x: np.ndarray) -> np.ndarray:
            part = np.asarray(x[start : start + size], np.float32)
            return part if len(part) == size else np.resize(part, (size, *part.shape[1:]))

        return jax.tree.map(np.asarray, function(*jax.tree.map(padded, arguments)))

    return jax.tree.map(lambda *xs: np.concatenate(xs)[:count], *map(batch, range(0, count, size)))

"""The forward model: parameter values and a schedule to noise-free signals."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array

from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.forward.tissue import tissue_of
from autoprotocol.physics import selection
from autoprotocol.physics.analytical import Analytical
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.simulator import Scan, image_player, play
from autoprotocol.physics.solver import Solver
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import batch_size
from autoprotocol.schedule.record import Schedule

_SOLVERS: dict[str, type[Solver]] = {"numerical": Numerical, "analytical": Analytical}
_STORED_CHUNKS = 32  # beyond this, reverse mode recomputes a chunk and its memory stays bounded
_jit = functools.partial(compiler.jit, one_thread=False, quick_compile=False)


@functools.partial(_jit, static_argnames=("model", "solver"))
def signals(model: Model, schedule: Schedule, values: Parameters, solver: SolverName) -> Array:
    """Signals (voxel, image), over that of a fully relaxed 90° image.

    `values` holds arrays of one length. A parameter that it leaves out takes its range's middle.
    """
    if solver == "auto" and _voxels(values) > 4 * selection.SPREAD_PROBES:
        return mixed_signals(model, schedule, values, inexact_images(model, schedule, values))
    # For a few voxels, measuring the analytical solver would cost more than it could save.
    return _in_chunks(model, schedule, values, _SOLVERS.get(solver, Numerical))


@functools.partial(_jit, static_argnames="model")
def signals_and_mz(model: Model, schedule: Schedule, values: Parameters) -> tuple[Array, Array]:
    """By the numerical solver, with water's Mz before the excitation that is recorded."""
    scan, tissue = _scan(model, schedule), tissue_of(model, values)
    signal, mz = (
        play(image_player(Numerical, tissue, x), tissue, x)[-schedule.images :].T
        for x in (scan, scan._replace(records_mz=True))
    )
    return signal, mz


def mixed_signals(model: Model, schedule: Schedule, values: Parameters, inexact: Array) -> Array:
    """`auto`, with an earlier answer of `inexact_images`."""
    return _in_chunks(model, schedule, values, inexact)


@functools.partial(_jit, static_argnames="model")
def inexact_images(
    model: Model, schedule: Schedule, values: Parameters, tolerance: float | None = None
) -> Array:
    """Which images need the numerical solver for these voxels, dummy images included."""
    tolerance = min(model.noise / 10, 3e-4) if tolerance is None else tolerance
    return selection.inexact_images(tissue_of(model, values), _scan(model, schedule), tolerance)


def chunk_size(model: Model) -> int:
    """Voxels played together. On a GPU, one matrix for each takes up to 64 MB."""
    return batch_size(1040, 2**24 // (3 * len(model.pools) + 4) ** 2)


def _scan(model: Model, schedule: Schedule) -> Scan:
    acquisition, played = model.acquisition, model.acquisition.with_dummies(schedule)
    return Scan(acquisition.events(played), played.images, steady=bool(acquisition.settle_s))


def _voxels(values: Parameters) -> int:
    return max((len(value) for value in values.values()), default=1)


def _in_chunks(
    model: Model, schedule: Schedule, values: Parameters, solver: type[Solver] | Array
) -> Array:
    scan = _scan(model, schedule)

    def chunk(values: Parameters) -> Array:
        tissue = tissue_of(model, values)
        if isinstance(solver, type):
            image = image_player(solver, tissue, scan)
        else:
            image = selection.mixed_player(tissue, scan, solver)
        return play(image, tissue, scan, solver is Numerical)[-schedule.images :].T

    voxels = _voxels(values)
    count = math.ceil(voxels / chunk_size(model))
    if count <= 1:
        return chunk(values)
    # Arrays a power of two apart compete for the same cache lines: make it an odd number of 16s.
    width = 16 * (math.ceil(voxels / count / 16) | 1)
    stacked = {
        name: jnp.pad(value, (0, count * width - voxels), mode="edge").reshape(count, -1)
        for name, value in values.items()
    }
    result = jax.lax.map(jax.checkpoint(chunk) if count > _STORED_CHUNKS else chunk, stacked)
    return result.reshape(-1, schedule.images)[:voxels]

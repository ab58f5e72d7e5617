"""The forward model: parameter values and a schedule to noise-free signals."""

import functools
import math
import operator

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.forward.tissue import tissue_of
from autoprotocol.physics import selection
from autoprotocol.physics.analytical import Analytical
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.pools import Tissue
from autoprotocol.physics.simulator import Image, Scan, image_player, play
from autoprotocol.physics.solver import Solver
from autoprotocol.runtime import compiler
from autoprotocol.runtime.devices import batch_size
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.events import map_arrays
from autoprotocol.schedule.record import Schedule

_SOLVERS: dict[str, type[Solver]] = {"numerical": Numerical, "analytical": Analytical}
_STORED_CHUNKS = 32  # beyond this, reverse mode recomputes a chunk and its memory stays bounded
_jit = functools.partial(compiler.jit, one_thread=False, quick_compile=False)


@functools.partial(_jit, static_argnames=("model", "solver", "signed"))
def signals(
    model: Model, schedule: Schedule, values: Parameters, solver: SolverName, signed: bool = False
) -> Array:
    """Signals (voxel, image), divided by that of a fully relaxed 90° image.

    `values` holds arrays of one length. A parameter that it leaves out takes its range's middle.
    The signals are magnitudes, as images are, unless `signed`.
    """
    if is_numerical(model.acquisition):
        solver = "numerical"
    if solver == "auto" and _voxels(values) > 4 * selection.SPREAD_PROBES:
        result = _in_chunks(model, schedule, values, inexact_images(model, schedule, values))
    else:  # for a few voxels, measuring the analytical solver would cost more than it could save
        result = _in_chunks(model, schedule, values, _SOLVERS.get(solver, Numerical))
    return result if signed else abs(result)


@functools.partial(_jit, static_argnames=("acquisition", "reset_to"))
def signals_and_mz(
    acquisition: Acquisition, schedule: Schedule, tissue: Tissue, reset_to: float | None = None
) -> Float[Array, "2 voxel image"]:
    """Signals by the numerical solver, and water's Mz before each recorded excitation.

    With `reset_to`, each image starts with that fraction of the equilibrium magnetization.
    """
    scans = [x._replace(records_mz=True, reset_to=reset_to) for x in _scans(acquisition, schedule)]
    recorded = play(lambda scan, _: image_player(Numerical, tissue, scan), tissue, scans)
    return jnp.moveaxis(recorded[-schedule.images :], 0, -1)


def is_numerical(acquisition: Acquisition) -> bool:
    """Whether no segment can use the analytical solver."""
    return all(segment.is_numerical for segment in acquisition.protocol.segments)


def mixed_signals(model: Model, schedule: Schedule, values: Parameters, inexact: Array) -> Array:
    """`signals` by `auto`, with an earlier answer of `inexact_images`."""
    return abs(_in_chunks(model, schedule, values, inexact))


@functools.partial(_jit, static_argnames="model")
def inexact_images(
    model: Model, schedule: Schedule, values: Parameters, tolerance: float | None = None
) -> Array:
    """Which images need the numerical solver for these voxels, dummy images included."""
    tolerance = min(model.noise / 10, 3e-4) if tolerance is None else tolerance
    if is_numerical(model.acquisition):
        return jnp.zeros(schedule.images + model.acquisition.dummy_images, bool)
    scans = _scans(model.acquisition, schedule)
    return selection.inexact_images(tissue_of(model, values), scans, tolerance)


def chunk_size(model: Model) -> int:
    """Voxels played together. On a GPU, one matrix for each takes up to 64 MB."""
    return batch_size(1040, 2**24 // (3 * len(model.pools) + 4) ** 2)


def _scans(acquisition: Acquisition, schedule: Schedule) -> list[Scan]:
    """One for each segment. The first starts with the dummy images."""
    scans: list[Scan] = []
    for segment, layout, rows in acquisition.layouts(schedule):
        events = layout.events
        images = rows.stop - rows.start
        if acquisition.dummy_images and not scans:
            events = map_arrays(operator.itemgetter(acquisition.played_rows(images)), events)
            images += acquisition.dummy_images
        scan = Scan(events, images, steady=bool(acquisition.settle_s))
        scans.append(
            scan._replace(isochromats=segment.isochromats, is_numerical=segment.is_numerical)
        )
    return scans


def _voxels(values: Parameters) -> int:
    return max((len(value) for value in values.values()), default=1)


def _in_chunks(
    model: Model, schedule: Schedule, values: Parameters, solver: type[Solver] | Array
) -> Array:
    scans = _scans(model.acquisition, schedule)

    def chunk(values: Parameters) -> Array:
        tissue = tissue_of(model, values)

        def player(scan: Scan, rows: slice) -> Image:
            if isinstance(solver, type):
                return image_player(solver, tissue, scan)
            return selection.mixed_player(tissue, scan, solver[rows])

        return play(player, tissue, scans, solver is Numerical)[-schedule.images :].T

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

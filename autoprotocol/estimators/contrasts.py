"""Conventional CEST contrasts, from a voxel's parameters.

Z is a signal divided by that of the same image without saturation.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from autoprotocol import units
from autoprotocol.forward.batches import Arrays, simulator, solver_for
from autoprotocol.forward.model import Model, SolverName
from autoprotocol.forward.parameters import LIMITS, PoolLayout, group_of
from autoprotocol.forward.prior import Prior
from autoprotocol.runtime.devices import in_parallel
from autoprotocol.schedule.record import Schedule

_AMIDE_T2_S = 0.01
_NOE_T2_S = 0.005
# What differs between pools has a range, so that one compiled simulator plays them all.
_IDEAL_TWO_POOLS = Prior(
    {"water.t1_s": 1.0, "water.t2_s": 0.14, "pool.t1_s": 1.0}
    | {f"pool.{key}": LIMITS[key] for key in ("f", "k_hz", "shift_ppm", "t2_s")}
)
_CHUNK = 2**14


def synthesized(
    model: Model, schedule: Schedule, values: Arrays, solver: SolverName | None = None
) -> Float[np.ndarray, "voxel image"]:
    """Simulate signals, divided by M0, on every core. `values` gives all of `model.varying`."""
    count = len(next(iter(values.values())))
    simulate = simulator(model, schedule, solver or solver_for(model, count * schedule.images))
    starts = range(0, count, _CHUNK)
    chunks = ({name: x[i : i + _CHUNK] for name, x in values.items()} for i in starts)
    return np.concatenate(list(in_parallel(simulate, chunks)))


def unsaturated(schedule: Schedule) -> Schedule:
    """The same images with the saturation off."""
    return schedule._replace(b1_ut=np.zeros(schedule.images))


def semisolid_only(
    model: Model, schedule: Schedule, values: Arrays
) -> Float[np.ndarray, "voxel image"]:
    """Simulate the same voxels with every solute taken away."""
    pools = [pool for pool in model.pools if pool.lineshape]
    groups = ("water", "field", *(pool.name for pool in pools))
    ranges: dict[str, Any] = {
        name: x for name, x in model.prior.independent().items() if group_of(name) in groups
    }
    # A range on B1 leaves something that varies, whatever the scenario holds fixed.
    prior = Prior(ranges | {"field.b1_scale": LIMITS["b1_scale"]}, pools=pools)
    return synthesized(model.with_prior(prior), schedule, _completed(model, values))


def mtr_star(
    model: Model, pool: PoolLayout, image: Schedule, values: Arrays
) -> Float[np.ndarray, " voxel"]:
    """The pool's drop in Z at its own offset, alone with ideal water, under this image's pulses."""
    values = _completed(model, values)
    shift_ppm = model.priors[f"{pool.name}.shift_ppm"].middle
    size = values[pool.size_name]
    fraction = size if pool.protons is None else units.mm_to_fraction(size, pool.protons)
    count = len(fraction) + 1  # the last voxel has none of the pool
    voxels = {
        "pool.f": np.pad(fraction, (0, 1)),
        "pool.k_hz": np.pad(values[f"{pool.name}.k_hz"], (0, 1)),
        "pool.shift_ppm": np.broadcast_to(shift_ppm, count),
        "pool.t2_s": np.broadcast_to(_AMIDE_T2_S if shift_ppm > 0 else _NOE_T2_S, count),
    }
    ideal = model.with_prior(_IDEAL_TWO_POOLS)
    image = image._replace(offset_ppm=np.array([shift_ppm]))
    signals = synthesized(ideal, image, voxels, "numerical")[:, 0]
    water = {name: x[-1:] for name, x in voxels.items()}
    return (signals[-1] - signals[:-1]) / synthesized(ideal, unsaturated(image), water)[0, 0]


def opposite_pairs(schedule: Schedule, offset_ppm: float) -> list[tuple[int, int]]:
    """Pair each saturated image at this offset with the nearest that differs only in its sign."""
    settings = np.transpose(schedule)
    is_at_offset = np.isclose(schedule.offset_ppm, offset_ppm, atol=0.01)
    pairs = []
    for above in np.flatnonzero(schedule.is_saturated & is_at_offset):
        mirrored = settings[above] * [1, 1, -1, 1, 1]
        below = np.flatnonzero(np.isclose(settings, mirrored, atol=0.01).all(axis=1))
        if below.size:
            pairs.append((int(above), int(below[np.abs(below - above).argmin()])))
    return pairs


def _completed(model: Model, values: Arrays) -> Arrays:
    """Every parameter of these voxels, also the fixed ones and the formulas."""
    count = len(next(iter(values.values())))
    return {name: np.broadcast_to(x, count) for name, x in model.prior.evaluate(values).items()}

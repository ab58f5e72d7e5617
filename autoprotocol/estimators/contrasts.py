"""Conventional CEST contrasts, from a voxel's parameters. Z is over the same image unsaturated."""

import dataclasses

import numpy as np

from autoprotocol.forward.batches import Arrays, simulator, solver_for
from autoprotocol.forward.model import Model, PoolLayout, Prior
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import in_parallel

_IDEAL_WATER = {
    "water.t1_s": 1.0,
    "water.t2_s": 0.14,
    "field.b0_shift_ppm": 0.0,
    "field.b1_scale": 1.0,
}
_IDEAL_T1_S, _AMIDE_T2_S, _NOE_T2_S = 1.0, 0.01, 0.005
_PART = 2**14


def synthesized(model: Model, schedule: Schedule, values: Arrays) -> np.ndarray:
    """Signals (voxel, image) over M0, on every core."""
    count = len(next(iter(values.values())))
    simulate = simulator(model, schedule, solver_for(count))
    parts = ({name: x[i : i + _PART] for name, x in values.items()} for i in range(0, count, _PART))
    return np.concatenate(list(in_parallel(simulate, parts)))


def unsaturated(schedule: Schedule) -> Schedule:
    return schedule._replace(b1_ut=np.zeros(schedule.images))


def semisolid_only(model: Model, schedule: Schedule, values: Arrays) -> np.ndarray:
    """With every solute taken away."""
    reduced = model.without([pool.name for pool in model.pools if not pool.lineshape])
    # A range on B1 leaves something that varies, whatever the scenario holds fixed.
    priors = reduced.priors | {"field.b1_scale": Prior(0, 3)}
    reduced = dataclasses.replace(reduced, parameters=tuple(priors.items()))
    return synthesized(reduced, schedule, completed(model, values))


def mtr_star(model: Model, pool: PoolLayout, image: Schedule, values: Arrays) -> np.ndarray:
    """The pool's drop in Z at its own offset, alone with ideal water, under this image's pulses."""
    values, name = completed(model, values), pool.name
    size = f"{name}.f" if pool.protons is None else f"{name}.concentration_mm"
    shift_ppm = model.priors[f"{name}.shift_ppm"].middle
    fixed = _IDEAL_WATER | {
        f"{name}.shift_ppm": shift_ppm,
        f"{name}.t1_s": _IDEAL_T1_S,
        f"{name}.t2_s": _AMIDE_T2_S if shift_ppm > 0 else _NOE_T2_S,
    }
    priors = {key: Prior(x, x) for key, x in fixed.items()}
    # `auto` probes these ranges, so they must hold the values that are played.
    priors |= {key: Prior(0, model.priors[key].high or 1) for key in (size, f"{name}.k_hz")}
    ideal = dataclasses.replace(model, pools=(pool,), parameters=tuple(priors.items()))
    image = image._replace(offset_ppm=np.array([shift_ppm]))
    # The last voxel has none of the pool.
    own = {key: np.append(values[key], 0) for key in ideal.varying}
    signals = synthesized(ideal, image, own)[:, 0]
    full = synthesized(ideal, unsaturated(image), {key: x[-1:] for key, x in own.items()})[0, 0]
    return (signals[-1] - signals[:-1]) / full


def completed(model: Model, values: Arrays) -> Arrays:
    count = len(next(iter(values.values())))
    return {name: np.broadcast_to(prior.middle, count) for name, prior in model.parameters} | values


def opposite_pairs(schedule: Schedule, offset_ppm: float) -> list[tuple[int, int]]:
    """Each saturated image at this offset, with the nearest that differs only in its sign."""
    settings = np.transpose(schedule)
    is_on = schedule.is_saturated
    pairs = []
    for above in np.flatnonzero(is_on & np.isclose(schedule.offset_ppm, offset_ppm, atol=0.01)):
        mirrored = settings[above] * [1, 1, -1, 1, 1]
        below = np.flatnonzero(np.isclose(settings, mirrored, atol=0.01).all(axis=1))
        if below.size:
            pairs.append((int(above), int(below[np.abs(below - above).argmin()])))
    return pairs

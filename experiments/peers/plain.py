"""The job by a library's matrix exponential, in JAX or PyTorch.

It is given every fair advantage: the smallest matrices, tissue terms made beforehand, recovery on
the z block alone, each distinct step of a pulse solved once, and a train as a power.
"""

import math

import numpy as np
from peers.job import B0_T, DELAY_S, GAP_S, HZ_PER_UT, PULSE_S, PULSES

_RAD_S_PER_UT = 2 * math.pi * HZ_PER_UT


def terms_of(job, values):
    """Rows are every pool's z, a constant 1, and the liquids' x and y."""
    f, k_hz, t1_s, t2_s, shift_ppm = job.columns(values)
    voxels, pools = f.shape
    liquids = f.shape[1] - job.has_semisolid
    z = np.arange(pools)
    x = pools + 1 + np.arange(liquids)
    y = x + liquids
    size = pools + 1 + 2 * liquids
    shifts = (shift_ppm + values["field.b0_shift_ppm"][:, None]) * B0_T * _RAD_S_PER_UT
    free = np.zeros((voxels, size, size))
    by_offset, by_rf, by_power = np.zeros((3, size, size))
    for rows, times_s in ((z, t1_s), (x, t2_s), (y, t2_s)):
        present = slice(len(rows))
        free[:, rows[0], rows] = k_hz[:, present]
        free[:, rows, rows[0]] = (k_hz * f)[:, present]
        free[:, rows, rows] = -1 / times_s[:, present] - k_hz[:, present]
        free[:, rows[0], rows[0]] -= (k_hz * f)[:, present].sum(axis=1)
    free[:, z, pools] = f / t1_s
    free[:, x, y] = shifts[:, :liquids]
    free[:, y, x] = -shifts[:, :liquids]
    by_offset[x, y] = -1
    by_offset[y, x] = 1
    by_rf[y, z[:liquids]] = 1
    by_rf[z[:liquids], y] = -1
    by_power[pools - 1, pools - 1] = -1.0 * job.has_semisolid
    each = {"b1": values["field.b1_scale"], "line": shifts[:, -1], "t2": t2_s[:, -1]}
    matrices = {"free": free, "by_offset": by_offset, "by_rf": by_rf, "by_power": by_power}
    return matrices | {"rest": f[..., None]} | {k: v[:, None, None] for k, v in each.items()}


def simulator(job, xp, expm):
    """From the moving fields and the terms to Mz (voxel, image)."""
    half = job.shape[: (len(job.shape) + 1) // 2].tolist()

    def simulate(moving, terms):
        free = terms["free"]
        rest = terms["rest"]
        t2 = terms["t2"]
        pools = rest.shape[1]
        field = {name: x[:, None, None, None] for name, x in moving.items()}
        offset = field["offset_ppm"] * B0_T * _RAD_S_PER_UT
        amplitude = field["b1_ut"] * _RAD_S_PER_UT * terms["b1"]
        absorbed = amplitude**2 * t2 / (1 + ((terms["line"] - offset) * t2) ** 2)
        step_s = PULSE_S / len(job.shape) if job.is_train else field["tsat_s"]
        still = free + offset * terms["by_offset"]
        rf = amplitude * terms["by_rf"]
        power = absorbed * terms["by_power"]
        steps = expm(xp.stack([(still + x * rf + x**2 * power) * step_s for x in half]))
        pulse = steps[-1] @ steps[-1] if len(half) > 1 else steps[0]
        for step in list(steps)[-2::-1]:
            pulse = step @ pulse @ step
        if job.is_train:
            pulse = pulse @ xp.linalg.matrix_power(expm(free * GAP_S) @ pulse, PULSES - 1)
        delay = expm(free[:, :pools, :pools] * DELAY_S)
        recoveries = expm(free[:, :pools, :pools] * (field["trec_s"] - DELAY_S))
        z = rest
        signals = []
        for propagator, recovery in zip(pulse[..., :pools, : pools + 1], recoveries):
            away = delay @ (propagator[..., :pools] @ z + propagator[..., pools:] - rest)
            signals.append(1 + away[:, 0, 0])
            z = rest + recovery @ away
        return xp.stack(signals).T

    return simulate

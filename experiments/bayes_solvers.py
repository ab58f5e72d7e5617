"""Variational Bayes on the analytical and numerical solvers, after Kujawa et al. (2018).

The peer is `vmap(jax.scipy.linalg.expm)`: one exponential for a block, and one for each step of a
Gaussian, whose period is then raised to the pulse count by squaring. It is charged only for as many
spectra as our fit simulates. Its own fit would take longer, since its rounding spoils the steps.
It runs on one core, and so needs Linux.
"""

import itertools
import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from common import RAD_S_PER_UT, noisy, save, scenario_of, seconds
from jax.scipy.linalg import expm

import autoprotocol

SCENARIO = """\
scanner: {b0_t: 7}
tissue:
  water: {t1_s: 3, t2_s: [0.5, 2]}
  pools: {amide: {shift_ppm: 3.5, f: [0.001, 0.02], k_hz: [5, 100], t1_s: 1, t2_s: [0.005, 0.04]}}
estimate: [amide.f, amide.k_hz, amide.t2_s, water.t2_s]
noise: 0.005
m0: known
"""
TRUTH = {"amide.f": 0.007, "amide.k_hz": 30, "amide.t2_s": 0.015, "water.t2_s": 1.5}
PULSES = {"block": ("{pulse: cw}", 10.0), "gaussians": ("{pulse: gaussian, spoil: true}", 9.9)}
PEER_BATCHES = {"block": (1, 5, 20), "gaussians": (1,)}
VOXELS = {"block": 208, "gaussians": 41}


def plain(scenario, schedule):
    saturation = scenario.protocol.segments[0].saturation
    ppm = 7 * RAD_S_PER_UT

    def image(p, b1_ut, tsat_s, offset_ppm):
        f = p["amide.f"]
        k = p["amide.k_hz"]
        r2w = 1 / p["water.t2_s"]
        r2s = 1 / p["amide.t2_s"]
        dw = -offset_ppm * ppm
        ds = (3.5 - offset_ppm) * ppm
        w1 = b1_ut * RAD_S_PER_UT

        def matrix(w):
            return jnp.array(
                [
                    [-1 / 3 - k * f, k, 1 / 3, 0, -w, 0, 0],
                    [k * f, -1 - k, f, 0, 0, 0, -w],
                    [0, 0, 0, 0, 0, 0, 0],
                    [0, 0, 0, -r2w - k * f, dw, k, 0],
                    [w, 0, 0, -dw, -r2w - k * f, 0, k],
                    [0, 0, 0, k * f, 0, -r2s - k, ds],
                    [0, w, 0, 0, k * f, -ds, -r2s - k],
                ]
            )

        free = matrix(0.0)[:3, :3]
        m = jnp.array([1, f, 1])
        if saturation.is_plain:
            end = expm(matrix(w1) * tsat_s, max_squarings=24)[:, :3] @ m
            m = end[:3].at[0].set(dw * (w1 * end[3] + dw * end[0]) / (w1**2 + dw**2))
        else:
            steps = saturation.shape.values.real
            step_s = saturation.pulse_s / len(steps)
            pulse = jax.lax.scan(
                lambda done, x: (expm(matrix(w1 * x) * step_s) @ done, None), jnp.eye(7, 3), steps
            )[0][:3]
            m = pulse @ jnp.linalg.matrix_power(expm(free * saturation.gap_s) @ pulse, 49) @ m
        return (expm(free * scenario.readout.delay_s) @ m)[0]

    def voxel(values):
        return jax.vmap(image, (None, 0, 0, 0))(values, *schedule[:3])

    return jax.jit(jax.vmap(voxel))


class CountedBayes(autoprotocol.Estimator):
    """Variational Bayes, with its fingerprints and its CPU seconds after compiling."""

    def __init__(self):
        self.fingerprints = 0
        self.cpu_seconds = 0.0

    def prepare(self, job):
        simulate = job.likelihood.simulate
        simulate(job.initial_values(job.scan.take(np.arange(1))[0]))

        def counted(values):
            self.fingerprints += len(values["amide.f"])
            return simulate(values)

        job.likelihood.simulate = counted
        bayes = autoprotocol.VariationalBayes().prepare(job)

        def timed(voxels):
            start = time.process_time()
            estimate = bayes(voxels)
            self.cpu_seconds += time.process_time() - start
            return estimate

        return timed


def fit(scenario, schedule, solver, signals):
    """The estimates, and each voxel's fingerprints and CPU seconds."""
    method = CountedBayes()
    estimate = autoprotocol.estimate(scenario, schedule, signals, method, solver=solver)
    return estimate, method.fingerprints / len(signals), method.cpu_seconds / len(signals)


def measure(name):
    saturation, tsat_s = PULSES[name]
    scenario = scenario_of(f"{SCENARIO}saturation: {saturation}")
    grid = itertools.product([0.5, 1, 2, 5, 10], np.arange(-60, 61) / 10)
    b1_ut, offset_ppm = np.transpose(list(grid))
    whole = autoprotocol.Schedule(*np.broadcast_arrays(b1_ut, tsat_s, offset_ppm, 90.0, 60.0))
    truth = {key: np.array([value], np.float32) for key, value in TRUTH.items()}
    clean = np.asarray(autoprotocol.simulate(scenario, whole, truth, "numerical"))
    signals = noisy(np.repeat(clean, VOXELS[name], axis=0), 0.005, np.random.default_rng(0))

    peer = plain(scenario, whole)
    peer_error = np.median(np.abs(peer(truth) - clean))
    batches = [jax.tree.map(lambda x, n=n: np.repeat(x, n), truth) for n in PEER_BATCHES[name]]
    jax.block_until_ready([peer(batch) for batch in batches])
    peer_s = min(seconds(peer, batch) / len(batch["amide.f"]) for batch in batches)
    results = {"expm": {"cpu_seconds_per_spectrum": peer_s, "median_difference": peer_error}}

    every = np.full(whole.images, True)
    away = np.abs(offset_ppm) >= 0.5
    cases = {solver: (solver, every) for solver in ("numerical", "analytical", "auto")}
    cases["analytical, beyond 0.5 ppm"] = ("analytical", away)
    exact = None
    for label, (solver, kept) in cases.items():
        schedule = autoprotocol.Schedule(*(field[kept] for field in whole))
        estimate, fingerprints, own_s = fit(scenario, schedule, solver, signals[:, kept])
        exact = exact or estimate
        results[label] = {
            "cpu_seconds_per_voxel": own_s,
            "times_expm": fingerprints * kept.mean() * peer_s / own_s,
            "mean_and_sd": {
                key: [estimate.value[key].mean(), estimate.sd[key].mean()] for key in TRUTH
            },
            "from_numerical_in_sd": {
                key: np.mean(estimate.value[key] - exact.value[key]) / estimate.sd[key].mean()
                for key in TRUTH
            },
        }
    return results


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    save("bayes-solvers", {name: measure(name) for name in PULSES})

"""Variational Bayes on the analytical and numerical solvers, after Kujawa et al. (2018).

The peer is the same fit on `vmap(jax.scipy.linalg.expm)`: one exponential for a block, and one for
each step of a Gaussian, whose period is then raised to the pulse count by squaring.
"""

import itertools
import time

import jax
import jax.numpy as jnp
import numpy as np
from common import noisy, save, scenario_of
from jax.scipy.linalg import expm

import autoprotocol
from autoprotocol import units
from autoprotocol.estimators import fits
from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import in_batches, simulator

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
PULSES = {"block": ("{pulse: cw}", 10), "gaussians": ("{pulse: gaussian, spoil: true}", 9.9)}
VOXELS = {"block": (1040, 208, 8), "gaussians": (208, 16, 1)}  # analytical, numerical, peer


def plain(scenario, schedule):
    saturation, ppm = scenario.acquisition.saturation, units.ppm_to_rad_s(1.0, 7)

    def image(p, b1_ut, tsat_s, offset_ppm):
        f, k, r2w, r2s = p["amide.f"], p["amide.k_hz"], 1 / p["water.t2_s"], 1 / p["amide.t2_s"]
        dw, ds, w1 = -offset_ppm * ppm, (3.5 - offset_ppm) * ppm, units.ut_to_rad_s(b1_ut)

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

        free, m = matrix(0.0)[:3, :3], jnp.array([1, f, 1])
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

    compiled = jax.jit(jax.vmap(voxel))
    return lambda values: in_batches(compiled, 1 + len(TRUTH), dict(values))


def fit(model, simulate, signals):
    """The estimates, and the CPU seconds for each voxel after compiling."""
    count, likelihood = len(signals), Likelihood(model, simulate, None)
    start = {name: np.full(count, model.priors[name].middle) for name in TRUTH}
    simulate({name: x[:1] for name, x in start.items()})
    voxels = Voxels(signals, {}, np.full(count, model.noise, np.float32), np.arange(count))
    before = time.process_time()
    found = fits.bayes(likelihood, voxels, start)
    return found, (time.process_time() - before) / count


def measure(name):
    saturation, tsat_s = PULSES[name]
    scenario = scenario_of(f"{SCENARIO}saturation: {saturation}")
    b1_ut, offset_ppm = np.transpose(
        list(itertools.product([0.5, 1, 2, 5, 10], np.arange(-60, 61) / 10))
    )
    schedule = autoprotocol.Schedule(
        *np.broadcast_arrays(b1_ut, float(tsat_s), offset_ppm, 90.0, 60.0)
    )
    truth = {key: np.array([value]) for key, value in TRUTH.items()}
    clean = np.asarray(autoprotocol.simulate(scenario, schedule, truth, "numerical"))
    signals = noisy(np.repeat(clean, VOXELS[name][0], axis=0), 0.005, np.random.default_rng(0))
    solvers = {x: simulator(scenario.model, schedule, x) for x in ("analytical", "numerical")}
    solvers["expm"] = plain(scenario, schedule)
    results, found = {}, {}
    for (label, simulate), count in zip(solvers.items(), VOXELS[name]):
        found[label], seconds = fit(scenario.model, simulate, signals[:count])
        results[label] = {
            "cpu_seconds_per_voxel": seconds,
            "rms_from_numerical": np.sqrt(np.mean((np.abs(simulate(truth)) - np.abs(clean)) ** 2)),
            "mean_and_sd": {
                key: [found[label].value[key].mean(), found[label].sd[key].mean()] for key in TRUTH
            },
        }
        print(name, label, results[label], flush=True)
    quick, exact, count = found["analytical"], found["numerical"], VOXELS[name][1]
    results["difference_in_sd"] = {
        key: np.mean(np.abs(quick.value[key][:count] - exact.value[key]) / exact.sd[key])
        for key in TRUTH
    }
    seconds = {label: results[label]["cpu_seconds_per_voxel"] for label in solvers}
    return results | {
        "times_expm": {x: seconds["expm"] / seconds[x] for x in ("analytical", "numerical")}
    }


if __name__ == "__main__":
    save("bayes-solvers", {name: measure(name) for name in PULSES})

"""A train's default isochromats against a dense lattice of exact ones, near the water line."""

import itertools

import numpy as np
from common import save, scenario_of
from scipy.special import ndtri

import autoprotocol

IMAGES = 24
DENSE = 2584
B0_SPREAD_PPM = 0.01
B1_SPREAD = 0.02
SCENARIO = """\
scanner: {b0_t: 3}
tissue:
  water: {t1_s: [1.5, 2.5], t2_s: %g}
  pools: {amide: {shift_ppm: 3.5, f: 0.003, k_hz: 50, t1_s: 1.3, t2_s: 0.04}}
estimate: [water.t1_s]
noise: 0.003
saturation: {pulse: %s, pulse_s: %g%s}
"""
PULSES = (("gaussian", 0.05), ("block", 0.1), ("spin-lock", 0.1))


def dense_average(scenario, schedule):
    """Each isochromat is a voxel of its own, on a Fibonacci lattice of the two spreads."""
    index = np.arange(DENSE) + 0.5
    b0 = ndtri(index / DENSE)
    b1 = ndtri(index * (5**0.5 - 1) / 2 % 1)
    values = {"field.b0_shift_ppm": B0_SPREAD_PPM * b0, "field.b1_scale": 1 + B1_SPREAD * b1}
    signals = np.asarray(autoprotocol.simulate(scenario, schedule, values, "numerical"))
    flips = np.radians(schedule.flip_deg)
    return np.mean(signals / np.sin(values["field.b1_scale"][:, None] * flips), axis=0)


def main():
    rng = np.random.default_rng(2027)
    results = {}
    for (pulse, pulse_s), t2_s in itertools.product(PULSES, (0.07, 0.75)):
        schedule = autoprotocol.Schedule(
            b1_ut=np.exp(rng.uniform(*np.log([0.3, 4]), IMAGES)),
            tsat_s=(2 * rng.integers(2, 16, IMAGES) - 1) * pulse_s,
            offset_ppm=np.exp(rng.uniform(*np.log([0.02, 4]), IMAGES)),
            flip_deg=np.full(IMAGES, 90.0),
            trec_s=np.full(IMAGES, 60.0),
        )

        def scenario(keys, shape=(t2_s, pulse, pulse_s)):
            return scenario_of(SCENARIO % (*shape, keys))

        dense = dense_average(scenario(", isochromats: 1"), schedule)
        row = {}
        for name, keys in (("default", ""), ("1024", ", isochromats: 1024")):
            error = autoprotocol.simulate(scenario(keys), schedule)[0] - dense
            row[name] = {"rms": np.sqrt(np.mean(error**2)), "worst": np.abs(error).max()}
        results[f"{pulse}, {pulse_s} s, T2 {t2_s} s"] = row
    save("isochromats", results)


if __name__ == "__main__":
    main()

"""Scenarios and schedules for tests."""

import tempfile
from pathlib import Path

import numpy as np

import autoprotocol
from autoprotocol.scenario.constraints import limits_for

BENCHMARKS = sorted((Path(__file__).parents[1] / "experiments" / "scenarios").glob("*.yaml"))
BENCHMARKS = [path for path in BENCHMARKS if "count" not in path.name]

STORED_RUN = Path(__file__).parent / "runs" / "format-1"

TWO_POOLS = """\
scanner: {b0_t: 9.4}
tissue:
  water: {t1_s: [2.5, 3.3], t2_s: [0.6, 1.2]}
  pools:
    amine: {shift_ppm: 3.0, concentration_mm: [10, 120], protons: 3, k_hz: [100, 1400], t1_s: 2.8,
            t2_s: 0.04}
field: {b0_shift_ppm: [-0.1, 0.1], b1_scale: [0.95, 1.05]}
estimate: [amine.concentration_mm, amine.k_hz]
noise: 0.003
schedule:
  images: 8
  max_time_s: 30
  max_b1_rms_ut: 2
  b1_ut: [0, 6]
  tsat_s: [0.2, 6]
  offset_ppm: [-6, 6]
  flip_deg: [10, 90]
  trec_s: [0.5, 10]
"""

THREE_POOLS = """\
scanner: {b0_t: 3.0}
tissue:
  water: {t1_s: [0.8, 3.0], t2_s: [0.05, 1.2]}
  pools:
    mt: {lineshape: lorentzian, shift_ppm: -2.5, f: [0.02, 0.3], k_hz: [5, 100], t1_s: 1.0,
         t2_s: [8e-6, 60e-6]}
    amide: {shift_ppm: 3.5, concentration_mm: [100, 1000], protons: 1, k_hz: [5, 3000], t1_s: 1.3,
            t2_s: 0.04}
field: {b0_shift_ppm: [-0.3, 0.3], b1_scale: [0.85, 1.15]}
estimate: [amide.concentration_mm, mt.f]
noise: 0.002
"""


def edited(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def scenario(text=TWO_POOLS, *pairs):
    """The scenario of this text, after replacing each old string by the new one that follows it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.yaml")
        path.write_text(edited(text, *pairs), encoding="utf-8", newline="")
        return autoprotocol.load_scenario(path)


def schedule(b1_ut=2.0, tsat_s=2.0, offset_ppm=3.0, flip_deg=60.0, trec_s=1.0):
    fields = np.broadcast_arrays(np.atleast_1d(b1_ut), tsat_s, offset_ppm, flip_deg, trec_s)
    return autoprotocol.Schedule(*np.array(fields, float))


def limits(images, of=None):
    return limits_for(of or scenario(), images)._replace(images=images)


def random_schedule(limits, seed):
    rng = np.random.default_rng(seed)
    return autoprotocol.Schedule(*rng.uniform(limits.low, limits.high))


def tissues(scenario, voxels, seed=0):
    drawn = autoprotocol.draw_tissues(scenario, voxels, seed)
    return {name: np.asarray(values, float) for name, values in drawn.items()}


def correlated_times(rows=300):
    """A table in which water's T2 follows its T1, as does `age`, which no image depends on."""
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, rows)
    t1_s = 2 + 0.02 * age + rng.normal(0, 0.04, rows)
    return {"water.t1_s": t1_s, "water.t2_s": 0.3 * t1_s + rng.normal(0, 0.01, rows), "age": age}


def ph_scenario(**keys):
    """One pH sets the rate, and water's times come from `correlated_times`."""
    amine = {"shift_ppm": 3, "f": [5e-4, 3e-3], "t1_s": 2.8, "t2_s": 0.04}
    return {
        "scanner": {"b0_t": 9.4},
        "variables": {"ph": [6.4, 7.4], "transfer_hz": "amine.f * amine.k_hz"},
        "tissue": {
            "pools": {"amine": amine | {"k_hz": "400 * 10 ** (ph - 7)"}},
            "samples": correlated_times(),
        },
        "estimate": ["ph", "transfer_hz", "age"],
        "noise": 0.003,
    } | keys

"""What segments cost: the time to compile a job of three, against that of one.

It is measured in two ways: as the time that JAX logs for XLA, and as the CPU time of `optimize`
with an empty cache less that of the same job run again. It runs on one core, and so needs Linux.
"""

import json
import os
import tempfile
from pathlib import Path

from common import compile_times_s, save, timed_run

COMMON = {
    "scanner": {"preset": "siemens-3t"},
    "tissue": {
        "water": {"t1_s": [0.8, 2], "t2_s": [0.04, 0.12]},
        "pools": {
            "amide": {"shift_ppm": 3.5, "f": [0.0005, 0.005], "k_hz": 50, "t1_s": 1.3, "t2_s": 0.05}
        },
    },
    "field": {"b0_shift_ppm": [-0.3, 0.3], "b1_scale": [0.8, 1.2]},
    "estimate": ["amide.f", "field.b0_shift_ppm", "field.b1_scale", "water.t1_s"],
    "noise": 0.003,
    "schedule": {
        "images": 8,
        "max_time_s": 60,
        "b1_ut": [0, 3],
        "tsat_s": [0.1, 3.9],
        "offset_ppm": [-6, 6],
        "flip_deg": [10, 90],
        "trec_s": [0.1, 6],
    },
}
TRAIN = {"saturation": {"pulse": "gaussian"}}
WASABI = {"schedule": {"b1_ut": [1, 5], "tsat_s": 0.005, "offset_ppm": [-2, 2]}}
PROTOCOLS = {
    "one": [TRAIN | {"schedule": {"images": 24}}],
    "three_alike": [TRAIN, TRAIN | {"schedule": {"b1_ut": [0, 1]}}, TRAIN],
    "three_unlike": [WASABI, {"blocks": ["saturation_recovery"]}, TRAIN],
}
EFFORT = 0.02


def measure(segments):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.yaml")
        path.write_text(json.dumps(COMMON | {"segments": segments}), encoding="utf-8")
        cold_s = timed_run(path, Path(folder), "--effort", EFFORT)
        xla_s = sum(compile_times_s(Path(folder, "stderr.txt").read_text(encoding="utf-8")))
        warm_s = timed_run(path, Path(folder), "--effort", EFFORT)
    return {"cold_s": cold_s, "warm_s": warm_s, "cold_less_warm_s": cold_s - warm_s, "xla_s": xla_s}


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["JAX_LOG_COMPILES"] = "1"
    results = {name: measure(segments) for name, segments in PROTOCOLS.items()}
    for result in results.values():
        for way in ("xla", "cold_less_warm"):
            result[f"{way}_ratio"] = result[f"{way}_s"] / results["one"][f"{way}_s"]
    save("segments", results)

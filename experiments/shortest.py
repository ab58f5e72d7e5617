"""The shortest scan that matches each published schedule's error.

Usage: python experiments/shortest.py [SCENARIO...]. It takes their errors from gain.py's results.
"""

import json
import sys
import tempfile

import jax
import numpy as np
from common import HERE, RIVALS, benchmark, save

import autoprotocol

POINTS = 4
EFFORT = 0.2


def measure(name, folder):
    scenario = benchmark(name)
    published = json.loads((HERE.parent / "results" / f"gain-{name}.json").read_text())
    percent = np.exp(np.log(published["rival_errors_percent"]).mean())
    keys = {"errors": [f"{percent}%"], "points": POINTS, "effort": EFFORT}
    front = autoprotocol.sweep(scenario, f"{folder}/{name}", **keys)
    results = {
        "rival_error_percent": percent,
        "shortest_s": front.shortest["scan_time_s"],
        "part_of_rivals_time": front.shortest["scan_time_s"] / scenario.schedule.max_time_s,
        "points": [{k: x[k] for k in ("scan_time_s", "images", "mean")} for x in front.points],
    }
    save(f"shortest-{name}", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        for name in sys.argv[1:] or sorted(RIVALS.keys() - {"mt-3t-any-count"}):
            measure(name, folder)

"""Default runs of the command, scored against published schedules with the same budget.

Usage: python experiments/gain.py [SCENARIO...]
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import RIVALS, benchmark, rival, save, timed_run
from recipe import gain, scores

import autoprotocol

SEEDS = 3


def measure(name):
    scenario = benchmark(name)
    published = rival(name)
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        schedules = []
        for seed in range(SEEDS):
            timed_run(scenario.source.name, Path(folder), "--seed", seed)
            run = autoprotocol.load_run(Path(folder, "run"))
            kept = {key: run.metrics[key] for key in ("stages", "mismatch")}
            runs.append({"seed": seed, "images": run.schedule.images} | kept)
            schedules.append(run.schedule)
    peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6  # kB on Linux

    theirs, *ours = scores(scenario, [published, *schedules])
    for run, errors in zip(runs, ours):
        run |= {"errors_percent": list(100 * errors), "gain": gain(theirs, errors)}
        run["gain_of_first_two"] = gain(theirs[:2], errors[:2])
    results = {
        "parameters": scenario.estimate,
        "rival": RIVALS[name],
        "rival_errors_percent": list(100 * theirs),
        "runs": runs,
        "median_gain": np.median([run["gain"] for run in runs]),
        "peak_memory_so_far_gb": peak_gb,
    }
    save(f"gain-{name}", results)


if __name__ == "__main__":
    for name in sys.argv[1:] or RIVALS:
        measure(name)

"""Every method on one benchmark, and how soon the default reaches plain joint training's error.

Usage: python experiments/methods.py [SCENARIO...]
"""

import sys
import tempfile
import time

import jax
from common import benchmark, rival, save
from recipe import gain, scores

import autoprotocol
from autoprotocol import METHODS

EFFORTS = (0.04, 0.15)


def designed(scenario, method, effort=1):
    """The schedule that `optimize` would train a network for, and the CPU seconds that it takes."""
    start = time.process_time()
    search, objective = METHODS[method]
    space = autoprotocol.design_space(scenario)
    design = search.run(space, objective, model=scenario.model, effort=effort)
    return design.schedule, time.process_time() - start


def measure(name):
    scenario = benchmark(name)
    published = rival(name)
    # The two that are raced are compiled beforehand.
    for method in ("autocest", "default"):
        designed(scenario, method, 0.01)
    runs = {f"default, effort {x}": designed(scenario, "default", x) for x in EFFORTS}
    runs |= {method: designed(scenario, method) for method in METHODS if method != "default"}
    theirs, *ours = scores(scenario, [published, *(schedule for schedule, _ in runs.values())])
    results = {
        label: {"cpu_seconds": seconds, "errors_percent": list(100 * x), "gain": gain(theirs, x)}
        for (label, (_, seconds)), x in zip(runs.items(), ours)
    }
    plain = results["autocest"]
    as_good = (x for key, x in results.items() if "default" in key and x["gain"] >= plain["gain"])
    sooner = max((plain["cpu_seconds"] / x["cpu_seconds"] for x in as_good), default=None)
    save(f"methods-{name}", {"methods": results, "times_sooner_than_autocest": sooner})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        for name in sys.argv[1:] or ["pcr-9.4t"]:
            measure(name)

"""`langevin` beside the other methods, where the posterior is a curved ridge."""

import time

import numpy as np
from common import benchmark, judged, kept_run, noisy, rival, save

import autoprotocol

NAME = "larginine-9.4t"
TISSUES = 1024


def main():
    run = kept_run("cohen", benchmark(NAME), rival(NAME))
    scenario = run.scenario
    results = {}
    truth = {k: np.asarray(x) for k, x in autoprotocol.draw_tissues(scenario, TISSUES, 3).items()}
    clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
    images = noisy(clean, scenario.noise, np.random.default_rng(0))
    for method in ("network", "bayes", "langevin"):
        start = time.perf_counter()
        maps = autoprotocol.reconstruct(run, images, method=method).arrays
        results[method] = {"seconds": time.perf_counter() - start}
        results[method] |= judged(maps, truth, scenario.model)
    results["langevin"] |= {
        "in_95_percent_interval": {
            n: 100 * np.mean((maps[f"{n}_low"] < truth[n]) & (truth[n] < maps[f"{n}_high"]))
            for n in scenario.estimate
        },
        "percentiles_5_50_95": {
            n: np.percentile(maps[n], [5, 50, 95]).tolist()
            for n in ("r_hat", "ess", "amine.correlation")
        },
    }
    save("sampling", results)


if __name__ == "__main__":
    main()

"""The fits' intervals under the published schedules, whose posteriors are far from Gaussian."""

import numpy as np
from common import RIVALS, benchmark, kept_run, noisy, rival, save

import autoprotocol

TISSUES = 2048
EFFORT = 0.3


def measure(name):
    run = kept_run(f"rival-{name}", benchmark(name), rival(name), effort=EFFORT)
    scenario = run.scenario
    truth = {k: np.asarray(x) for k, x in autoprotocol.draw_tissues(scenario, TISSUES, 21).items()}
    clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
    rng = np.random.default_rng(21)
    images = noisy(clean, scenario.noise, rng)
    known = {x.name: rng.normal(truth[x.name], x.sd(truth[x.name])) for x in scenario.model.known}
    given = {"known": known, "mask": np.ones(TISSUES)}
    if scenario.model.m0_known:
        given["m0"] = np.ones(TISSUES)
    results = {}
    for method in ("network", "least-squares", "bayes"):
        maps = autoprotocol.reconstruct(run, images, method=method, **given).arrays
        z = np.array([np.abs(maps[x] - truth[x]) / maps[f"{x}_sd"] for x in scenario.estimate])
        results[method] = {
            "within_2_sd_percent": (100 * np.mean(z < 2, axis=1)).tolist(),
            "flagged_percent": 100 * np.mean(maps["flags"] > 0),
            "unflagged_beyond_3_sd_percent": 100 * np.mean((z > 3).any(0) & (maps["flags"] == 0)),
        }
    return results


if __name__ == "__main__":
    save("intervals", {name: measure(name) for name in RIVALS if name != "mt-3t-any-count"})

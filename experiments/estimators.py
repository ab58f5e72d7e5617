"""Every estimator on a digital brain phantom, and the network's intervals at other noise levels."""

import numpy as np
from brain_phantom import brain
from common import judged, kept_run, noisy, save, scenario_of, template, timed_methods

import autoprotocol

SIZE = 96
TISSUES = 16_384


def brain_run():
    return kept_run("brain-amide", scenario_of(template("brain-amide")))


def on_the_phantom(run):
    (truth, m0) = brain(SIZE)
    scenario = run.scenario
    clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
    images = noisy(clean * m0[..., None], scenario.noise, np.random.default_rng(0))
    results = {
        method: {
            "seconds": seconds,
            "flagged_percent": 100 * result.summary["flagged"] / result.summary["voxels"],
        }
        | judged(result.arrays, truth, scenario.model)
        for method, result, seconds in timed_methods(run, images, mask=m0)
    }
    voxelwise = min(
        x["mean_error_percent"] for key, x in results.items() if key != "self-supervised"
    )
    return {
        "voxels": np.count_nonzero(m0),
        "methods": results,
        "network_over_best_voxelwise": results["network"]["mean_error_percent"] / voxelwise,
    }


def at_other_noise(run):
    scenario = run.scenario
    results = {}
    rng = np.random.default_rng(1)
    truth = {k: np.asarray(x) for k, x in autoprotocol.draw_tissues(scenario, TISSUES, 7).items()}
    clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
    m0 = np.ones(TISSUES) if scenario.m0 == "known" else None
    for factor in (0.5, 1, 2):
        result = autoprotocol.reconstruct(run, noisy(clean, factor * scenario.noise, rng), m0=m0)
        results[factor] = {
            "measured_noise": result.summary["noise"] / scenario.noise,
            "flagged_percent": 100 * result.summary["flagged"] / TISSUES,
        } | judged(result.arrays, truth, scenario.model)
    return results


def main():
    spectrum = kept_run("zspectrum", scenario_of(template("phosphocreatine-zspectrum")))
    runs = {"brain-amide": brain_run(), "phosphocreatine-zspectrum": spectrum}
    coverage = {name: at_other_noise(run) for name, run in runs.items()}
    save("estimators", {"phantom": on_the_phantom(runs["brain-amide"]), "by_noise": coverage})


if __name__ == "__main__":
    main()

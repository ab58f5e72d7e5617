"""What denoising does to the parameter maps of the digital brain, and to their deviations."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from brain_phantom import brain
from common import judged, noisy, save
from estimators import SIZE, brain_run

import autoprotocol


def main(folder):
    run = brain_run()
    tuned = autoprotocol.load_run(shutil.copytree(run.folder, folder / "run"))
    start = time.perf_counter()
    autoprotocol.train_denoiser(tuned)
    results = {"training_seconds": time.perf_counter() - start}
    (truth, m0) = brain(SIZE)
    scenario = run.scenario
    clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
    ways = {"none": (run, False)} | {name: (run, name) for name in ("pca", "mlsvd", "network")}
    ways["network, trained for the run"] = (tuned, True)
    for factor in (1, 4):
        images = noisy(clean * m0[..., None], factor * scenario.noise, np.random.default_rng(0))
        results[f"noise x {factor}"] = rows = {}
        for name, (used, denoise) in ways.items():
            result = autoprotocol.reconstruct(used, images, mask=m0, denoise=denoise)
            rows[name] = judged(result.arrays, truth, scenario.model)
            rows[name]["flagged_percent"] = 100 * result.summary["flagged"] / np.count_nonzero(m0)
    save("denoised-maps", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

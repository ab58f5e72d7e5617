"""A semisolid scan's maps as the known maps of an amide scan, on the same tissues."""

import json
import tempfile

import numpy as np
from common import judged, kept_run, noisy, save, scenario_of

import autoprotocol

TISSUE = """\
scanner: {b0_t: 7}
tissue:
  water: {t1_s: [1.3, 2.3], t2_s: [0.04, 0.11]}
  pools:
    amide: {shift_ppm: 3.5, concentration_mm: [100, 1000], protons: 1, k_hz: [5, 100], t1_s: 1.8,
            t2_s: 0.04}
    mt: {lineshape: lorentzian, shift_ppm: -2.5, f: [0.02, 0.27], k_hz: [5, 100], t1_s: 1.8,
         t2_s: 40e-6}
noise: 0.003
"""
FIRST = ["mt.f", "mt.k_hz", "water.t1_s"]
SECOND = f"{TISSUE}estimate: [amide.concentration_mm, amide.k_hz]\n"
IMAGES = 12
VOXELS = 8192
EFFORT = 0.4


def main():
    rng = np.random.default_rng(0)

    def schedule(offsets_ppm):
        b1_ut, tsat_s, trec_s = rng.uniform([0, 0.5, 0.5], [4, 3, 3], (IMAGES, 3)).T.round(2)
        return autoprotocol.Schedule(b1_ut, tsat_s, offsets_ppm, np.full(IMAGES, 60.0), trec_s)

    far = schedule(rng.uniform(8, 40, IMAGES).round())
    near = schedule(np.full(IMAGES, 3.5))
    first = kept_run("first", scenario_of(f"{TISSUE}estimate: {FIRST}"), far, effort=EFFORT)
    from_run = json.dumps({name: {"run": str(first.folder)} for name in FIRST})
    truth = {
        k: np.asarray(x) for k, x in autoprotocol.draw_tissues(first.scenario, VOXELS, 3).items()
    }
    scans = [
        noisy(np.asarray(autoprotocol.simulate(first.scenario, x, truth, "numerical")), 0.003, rng)
        for x in (far, near)
    ]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        maps = autoprotocol.reconstruct(first, scans[0], folder).arrays
        results["first"] = judged(maps, truth, first.scenario.model)
        for label, known in (("alone", "[]"), ("as-exact", FIRST), ("with-errors", from_run)):
            run = kept_run(label, scenario_of(f"{SECOND}known: {known}"), near, effort=EFFORT)
            keys = {"maps_from": folder} if run.scenario.known else {}
            maps = autoprotocol.reconstruct(run, scans[1], **keys).arrays
            results[f"second, {label}"] = judged(maps, truth, run.scenario.model)
    save("sequential", results)


if __name__ == "__main__":
    main()

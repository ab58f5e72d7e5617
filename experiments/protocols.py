"""Published Pulseq files, unedited: against BMCTool, and through train, reconstruct and compare.

Usage: python experiments/protocols.py [bmctool] [dead-time] [jobs]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pypulseq
from common import RUNS, judged, kept_run, noisy, save, shared

import autoprotocol

# BMCTool keeps every n-th sample of a shape, so it is given more steps than we need.
POOLS = """\
water_pool: {f: 1.0, t1: 1.3, t2: 0.075}
cest_pool: {amide: {f: 0.003, t1: 1.3, t2: 0.1, k: 50, dw: 3.5}}
mt_pool: {f: 0.05, t1: 1.0, t2: 4.0e-05, k: 23, dw: -2.0, lineshape: Lorentzian}
b0: 3
gamma: 267.5154
b0_inhom: 0.0
rel_b1: 1
verbose: False
reset_init_mag: False
scale: 1
max_pulse_samples: 1000
"""
BRAIN = {
    "scanner": {"b0_t": 3},
    "tissue": {
        "water": {"t1_s": [0.8, 2], "t2_s": [0.04, 0.12]},
        "pools": {
            "amide": {"shift_ppm": 3.5, "f": [0.0005, 0.005], "k_hz": 50, "t1_s": 1.3, "t2_s": 0.1}
        },
    },
    "field": {"b0_shift_ppm": [-0.3, 0.3], "b1_scale": [0.85, 1.15]},
    "estimate": ["amide.f", "water.t1_s", "water.t2_s", "field.b0_shift_ppm", "field.b1_scale"],
    "noise": 0.002,
    "readout": {"flip_deg": 90},
}
EFFORT = 0.1


def files():
    return sorted((shared() / "data" / "protocols").glob("*.seq"))


def by_bmctool(pools, path):
    from bmctool.parameters.Parameters import Parameters
    from bmctool.simulation.BMCSim import BMCSim

    with warnings.catch_warnings(action="ignore"):
        simulation = BMCSim(Parameters.from_yaml(pools), path, verbose=False)
        simulation.run()
    return np.ravel(simulation.get_zspec(return_abs=False)[1])


def bmctool():
    """Mz from `simulate`, and the training model's signal with one isochromat and a tiny flip."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        pools = Path(folder, "pools.yaml")
        pools.write_text(POOLS, encoding="utf-8")
        for path in files():
            theirs = by_bmctool(pools, path)
            keys = {
                "scanner": {"b0_t": 3},
                "tissue": {"pool_file": pools},
                "field": {"b1_scale": [0.9, 1.1]},
                "estimate": ["field.b1_scale"],
                "noise": 0.01,
                "readout": {"flip_deg": 0.1, "duration_s": 0.001},
                "segments": [{"file": path, "isochromats": 1}],
            }
            scenario = autoprotocol.load_scenario(keys)
            schedule = scenario.protocol.segments[0].playback.schedule
            trained_on = autoprotocol.simulate(scenario, schedule)[0] / np.radians(0.1)
            results[path.stem] = {
                "simulate": np.abs(autoprotocol.simulate_file(pools, path).mz - theirs).max(),
                "training_model": np.abs(np.abs(trained_on) - np.abs(theirs)).max(),
            }
            print(path.stem, results[path.stem], flush=True)
    save("protocols-bmctool", results, quiet=True)


def dead_time():
    """BMCTool skips each pulse's delay. Here the T2 preparation's delays become blocks."""
    (path,) = (x for x in files() if x.name.startswith("T2map"))
    source = pypulseq.Sequence()
    target = pypulseq.Sequence()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        source.read(str(path))
        target.set_definition("offsets_ppm", source.definitions["offsets_ppm"])
        for block in map(source.get_block, source.block_events):
            if block.rf:
                target.add_block(pypulseq.make_delay(block.rf.delay))
                block.block_duration -= block.rf.delay
                block.rf.delay = 0
            target.add_block(block)
        target.write(str(explicit := Path(folder, "explicit.seq")))
        pools = Path(folder, "pools.yaml")
        pools.write_text(POOLS, encoding="utf-8")
        difference = autoprotocol.simulate_file(pools, path).mz - by_bmctool(pools, explicit)
    save("protocols-dead-time", {path.stem: np.abs(difference).max()})


def jobs():
    scenario = autoprotocol.load_scenario(BRAIN)
    truth = {
        name: np.asarray(x) for name, x in autoprotocol.draw_tissues(scenario, 1000, 7).items()
    }
    results = {}
    for path in files():
        start = time.process_time()
        run = kept_run(path.stem, scenario, path, effort=EFFORT)
        train_s = time.process_time() - start
        clean = np.asarray(autoprotocol.simulate(run.scenario, run.schedule, truth))
        images = noisy(clean, scenario.noise, np.random.default_rng(0))
        maps = autoprotocol.reconstruct(run.folder, images, mask=np.ones(len(images))).arrays
        results[path.stem] = {
            "images": run.schedule.images,
            "scan_time_s": run.metrics["scan_time_s"],
            "train_cpu_s": train_s,
        } | judged(maps, truth, scenario.model)
        print(path.stem, results[path.stem], flush=True)
        save("protocols-jobs", results, quiet=True)
    named = {path.stem: path for path in files()}
    scores = autoprotocol.compare(scenario, named, RUNS / "protocols", effort=0.02, force=True)
    for name, score in scores.scores.items():
        results[name]["compared_gain"] = score["gain"]
    save("protocols-jobs", results, quiet=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("bmctool", "dead-time", "jobs"):
        {"bmctool": bmctool, "dead-time": dead_time, "jobs": jobs}[part]()

"""The analytical solver against the numerical one, over each benchmark scenario's ranges."""

import numpy as np
from common import RIVALS, benchmark, random_schedule, save

import autoprotocol

SCHEDULES = 100
VOXELS = 512
WATER_PPM = 0.05


def errors(scenario):
    rng = np.random.default_rng(0)
    for seed in range(SCHEDULES):
        schedule = random_schedule(scenario, scenario.schedule.images[0], rng)
        values = autoprotocol.draw_tissues(scenario, VOXELS, seed)
        exact, quick, auto = (
            np.asarray(autoprotocol.simulate(scenario, schedule, values, solver))
            for solver in ("numerical", "analytical", "auto")
        )
        b0_ppm = np.asarray(values.get("field.b0_shift_ppm", np.zeros(VOXELS)))
        off_water = np.abs(schedule.offset_ppm - b0_ppm[:, None]) > WATER_PPM
        yield (quick - exact)[off_water], (auto - exact).ravel()


def main():
    results = {}
    for scenario in sorted(RIVALS.keys() - {"mt-3t-any-count"}):
        quick, auto = map(np.concatenate, zip(*errors(benchmark(scenario))))
        results[scenario] = {
            name: {"rms": np.sqrt(np.mean(error**2)), "worst": np.abs(error).max()}
            for name, error in (("analytical, off the water line", quick), ("auto, all", auto))
        }
    save("accuracy", results)


if __name__ == "__main__":
    main()

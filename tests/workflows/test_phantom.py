import numpy as np

import autoprotocol
from tests import examples


def test_the_measured_vials_are_within_15_percent_of_the_published_network(shared, tmp_path):
    scan = shared / "data" / "scans" / "larginine-9.4t"
    scenario = examples.scenario(examples.TWO_POOLS, "field:", "#", "0.003", "0.004")
    schedule = autoprotocol.read_schedule(scan / "schedule.txt")
    run = autoprotocol.train(scenario, schedule, tmp_path, effort=0.1)
    maps = autoprotocol.reconstruct(run, scan / "acquired_data.mat").arrays

    row, column = np.indices((64, 64))
    for vial in np.genfromtxt(scan / "vials.csv", delimiter=",", names=True):
        inside = np.hypot(row - vial["row"], column - vial["col"]) <= vial["radius"]
        assert (
            abs(maps["amine.concentration_mm"][inside].mean() / vial["network_mM_mean"] - 1) < 0.15
        )
        assert abs(maps["amine.k_hz"][inside].mean() / vial["network_k_per_s_mean"] - 1) < 0.15
    assert np.isnan(maps["amine.k_hz"][58:]).all()

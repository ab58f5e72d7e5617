"""`train` and `reconstruct` on the measured L-arginine phantom of molecular-mrf."""

import tempfile
from pathlib import Path

import numpy as np
from common import HERE, save, shared

import autoprotocol


def main():
    scan = shared() / "data" / "scans" / "larginine-9.4t"
    text = (HERE / "scenarios" / "larginine-9.4t.yaml").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "phantom.yaml")
        path.write_text(text.replace("field:", "#").replace("0.003", "0.004"), encoding="utf-8")
        schedule = autoprotocol.read_schedule(scan / "schedule.txt")
        run = autoprotocol.train(autoprotocol.load_scenario(path), schedule, Path(folder, "run"))
    maps = autoprotocol.reconstruct(run, scan / "acquired_data.mat").arrays

    row, column = np.indices(maps["residual"].shape)
    vials = []
    for vial in np.genfromtxt(scan / "vials.csv", delimiter=",", names=True):
        inside = np.hypot(row - vial["row"], column - vial["col"]) <= vial["radius"]
        mean = {name: values[inside].mean() for name, values in maps.items()}
        concentration_mm, k_hz = mean["amine.concentration_mm"], mean["amine.k_hz"]
        vials.append(
            {
                "concentration_mm": concentration_mm,
                "concentration_off_percent": 100 * (concentration_mm / vial["network_mM_mean"] - 1),
                "k_hz": k_hz,
                "k_off_percent": 100 * (k_hz / vial["network_k_per_s_mean"] - 1),
                "residual": mean["residual"],
            }
        )
    save("phantom", {"vials": vials})


if __name__ == "__main__":
    main()

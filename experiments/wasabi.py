"""B0 and B1 of a measured phantom from a published WASABI file, and the WASABITI template's gain.

Usage: python experiments/wasabi.py [phantom] [gain]
"""

import sys
import tempfile

import nibabel
import numpy as np
from common import kept_run, save, scenario_of, shared, template

import autoprotocol

# The usual WASABI formula, fitted to the mean of the voxels within 5 of each centre.
CENTRES = [(76, 94), (91, 123), (94, 65), (129, 65), (145, 97), (120, 125)]
FORMULA = {
    "field.b1_scale": [1.014, 1.001, 1.050, 1.020, 1.039, 1.077],
    "field.b0_shift_ppm": [-0.089, -0.101, -0.089, -0.102, -0.088, -0.064],
}
# The scan's flip angle and TR are recorded. Its count of shots is not: 700 is a usual snapshot's.
PHANTOM = {
    "scanner": {"frequency_mhz": 123.2595},
    "tissue": {"water": {"t1_s": [0.3, 4], "t2_s": {"log": [0.02, 2]}}},
    "field": {"b0_shift_ppm": [-0.5, 0.5], "b1_scale": [0.7, 1.3]},
    "estimate": list(FORMULA),
    "noise": 0.0005,
    "readout": {"kind": "gre-train", "flip_deg": 6, "spacing_s": 0.004, "shots": 700},
}


def phantom():
    data = shared() / "data"
    (path,) = (data / "protocols").glob("WASABI_*.seq")
    run = kept_run("wasabi-phantom", autoprotocol.load_scenario(PHANTOM), path)
    images = data / "scans" / "phantom-3t" / "wasabi.nii.gz"
    x, y = np.indices(nibabel.load(images).shape[:2])
    regions = [np.hypot(x - i, y - j) <= 5 for i, j in CENTRES]
    mask = np.any(regions, axis=0).reshape(nibabel.load(images).shape[:-1])
    results = {}
    for method in ("network", "least-squares"):
        maps = autoprotocol.reconstruct(run, images, method=method, mask=mask).arrays
        b1, b0 = ([np.nanmean(maps[name].squeeze()[r]) for r in regions] for name in FORMULA)
        results[method] = {
            "b1_scale": b1,
            "b0_shift_ppm": b0,
            "worst_b1_percent": 100 * np.abs(np.divide(b1, FORMULA["field.b1_scale"]) - 1).max(),
            "worst_b0_ppm": np.abs(np.subtract(b0, FORMULA["field.b0_shift_ppm"])).max(),
            "flagged_percent": 100 * np.mean(maps["flags"][mask] > 0),
        }
    save("wasabi-phantom", results)


def gain():
    scenario = scenario_of(template("wasabiti"))
    (path,) = (shared() / "data" / "protocols").glob("WASABIT1_*.seq")
    entrants = {"published": path, "learned": kept_run("wasabiti", scenario)}
    with tempfile.TemporaryDirectory() as folder:
        scores = autoprotocol.compare(scenario, entrants, folder, seed=1).scores
    keys = ("gain", "scan_time_s", "b1_rms_ut", "rmse", "bound", "mismatch_gain")
    save("wasabiti", {name: {key: x[key] for key in keys} for name, x in scores.items()})


if __name__ == "__main__":
    for part in sys.argv[1:] or ("phantom", "gain"):
        {"phantom": phantom, "gain": gain}[part]()

"""Every estimator on molecular-mrf's two measured scans, and the phantom under three readouts."""

import numpy as np
from common import HERE, kept_run, save, scenario_of, shared, template, timed_methods
from scipy.io import loadmat

import autoprotocol


def means(result, inside, names):
    """Each map's mean, its spread over the voxels, and its mean reported deviation."""
    maps = {name: values[inside] for name, values in result.arrays.items()}
    return {
        name: {
            "mean": np.nanmean(maps[name]),
            "spread": np.nanstd(maps[name]),
            "sd": np.nanmean(maps[f"{name}_sd"]),
        }
        for name in names
    }


def fit_of(result):
    summary = result.summary
    return {
        key: summary[key] for key in ("noise", "median_residual", "simulated_median_residual")
    } | {"flagged_percent": 100 * summary["flagged"] / summary["voxels"]}


def larginine():
    scan = shared() / "data" / "scans" / "larginine-9.4t"
    text = (HERE / "scenarios" / "larginine-9.4t.yaml").read_text(encoding="utf-8")
    text = text.replace("field:", "#").replace("0.003", "0.004")
    schedule = autoprotocol.read_schedule(scan / "schedule.txt")
    vials = np.genfromtxt(scan / "vials.csv", delimiter=",", names=True)
    row, column = np.indices((64, 64))
    masks = [np.hypot(row - x["row"], column - x["col"]) <= x["radius"] for x in vials]
    images = loadmat(scan / "acquired_data.mat")["acquired_data"]
    keys = {"mask": np.any(masks, axis=0)}
    run = kept_run("vials", scenario_of(text), schedule)

    def in_vials(result):
        return [means(result, inside, run.scenario.estimate) for inside in masks]

    methods = {
        method: {"seconds": seconds, **fit_of(result), "vials": in_vials(result)}
        for method, result, seconds in timed_methods(run, images, **keys)
    }
    for vial, measured in zip(vials, methods["network"]["vials"]):
        for name, key in zip(measured, ("network_mM_mean", "network_k_per_s_mean")):
            measured[name]["over_published"] = measured[name]["mean"] / vial[key]

    # The published range of T1 binds these fits, and would hide what the readout does.
    wide = text.replace("[2.5, 3.3]", "[1.2, 3.3]")
    runs = {
        f"{kind}, {flip_deg}": kept_run(
            f"vials-{kind}-{flip_deg}",
            scenario_of(f"{wide}\nreadout: {{kind: {kind}}}\n"),
            schedule._replace(flip_deg=np.full(schedule.images, flip_deg)),
            effort=0.3,
        )
        for kind, flip_deg in (("single", 60), ("single", 90), ("spin-echo", 60))
    }
    averaged = np.array([images[:, inside].mean(axis=1) for inside in masks])
    readouts = {}
    for name, variant in runs.items():
        fitted, of_means = (
            autoprotocol.reconstruct(variant, x, method="least-squares", **given)
            for x, given in ((images, keys), (averaged, {"noise": 0.001}))
        )
        readouts[name] = {
            "network": fit_of(autoprotocol.reconstruct(variant, images, **keys)),
            "least_squares": fit_of(fitted),
            "residual_of_vial_means": list(of_means.arrays["residual"]),
            "concentration_mm": list(of_means.arrays["amine.concentration_mm"]),
        }
    return {"methods": methods, "readouts": readouts}


def mouse():
    scan = shared() / "data" / "scans" / "mouse-mt"
    scenario = scenario_of(
        template("mouse-mt").partition("schedule:  ")[0], "noise: 0.002", "noise: 0.008"
    )
    run = kept_run("mouse", scenario, autoprotocol.read_schedule(scan / "schedule.txt"))
    maps = loadmat(scan / "t1_t2_maps_mouse.mat")
    mask = np.load(scan / "mask_mouse.npy")[::2, ::2] > 0
    keys = {"mask": mask, "known": {f"water.{x}_s": maps[x] / 1000 for x in ("t1", "t2")}}
    return {
        method: {"seconds": seconds, "voxels": result.summary["voxels"], **fit_of(result)}
        | means(result, mask, scenario.estimate)
        for method, result, seconds in timed_methods(run, scan / "acquired_data_mouse.mat", **keys)
    }


if __name__ == "__main__":
    save("scans", {"larginine": larginine(), "mouse": mouse()})

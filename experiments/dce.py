"""`dce` on the digital liver at 20-fold undersampling, beside images first and a fit afterwards.

Usage: python experiments/dce.py [radial] [cartesian] [spiral] [--no-rival]

With --no-rival, the rival keeps its stored results, which do not depend on the fit.
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import HERE, save
from figures import panels
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.ndimage import binary_erosion
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import autoprotocol
from autoprotocol.inference import Gaussian, by_differences, levenberg_marquardt
from autoprotocol.kspace import read_npz

sys.path.insert(0, str(HERE.parent))
from tests import liver

SIZES = {"radial": 128, "cartesian": 64, "spiral": 64}
FOLD = 20
KTRANS = "ktrans_per_min"
# Of the total variation in time, and in space.
WEIGHTS = [(0.03, 0), (0.3, 0), (0.03, 0.01), (0.03, 0.03), (0.1, 0.03), (0.01, 0.1)]


def reconstructed(encoding, made, weights):
    """Total variation in time and in space, on real images over their flip angle's usual signal."""
    usual = liver.spoiled(1, 1, made.flip_deg)[:, None].astype(np.float32)
    mask = encoding.mask
    frames = range(len(usual))
    shape = encoding.diagonal.shape
    unit = float(np.mean(encoding.diagonal * usual**2))

    def energy(white):
        images = encoding.density_compensated(white.reshape(shape), 0.5)
        squares, gradient = encoding.misfit(images * usual, frames)
        whole, pull = np.zeros((2, len(usual), *mask.shape), np.float32)
        whole[:, mask] = images
        total = squares.sum() / 2 / unit
        for axes, weight in zip(((0,), (1, 2)), weights, strict=True):
            steps = [np.diff(whole, axis=axis, append=whole.take([-1], axis)) for axis in axes]
            length = np.sqrt(sum(x**2 for x in steps) + 0.01**2)
            total += weight * length.sum(dtype=float)
            for axis, x in zip(axes, steps, strict=True):
                pull -= weight * np.diff(x / length, axis=axis, prepend=np.float32(0))
        gradient = gradient * usual / unit + pull[:, mask]
        return total, encoding.density_compensated(gradient, 0.5).ravel().astype(float)

    start = np.zeros(np.prod(shape))
    optimum = minimize(
        energy, start, jac=True, method="L-BFGS-B", options={"maxiter": 120, "maxcor": 5}
    )
    return encoding.density_compensated(optimum.x.reshape(shape), 0.5) * usual


def measured_inputs(images, made, mask):
    """From the pure voxels of the aorta and the portal vein, with the blood's true T1."""
    flip = np.deg2rad(made.flip_deg)
    curves = []
    for name in ("aorta", "portal vein"):
        vessel = binary_erosion(made.truth["label"] == 1 + list(liver.ORGANS).index(name))
        signal = images[:, vessel[mask]].mean(axis=1)
        r1_hz = 1 / made.truth["t1_s"][vessel].mean()
        before = made.time_s < 30
        signal *= liver.spoiled(1, r1_hz, made.flip_deg)[before].sum() / signal[before].sum()
        decay = np.maximum(np.sin(flip) - signal, 1e-3) / (np.sin(flip) - signal * np.cos(flip))
        mm = (-np.log(decay) / liver.TR_S - r1_hz) / liver.RELAXIVITY / (1 - liver.HEMATOCRIT)
        curves.append(CubicSpline(made.time_s, mm * ~before))
    return lambda time_s: [curve(time_s) for curve in curves]


def fitted(images, made, models, inputs):
    """Ktrans of each voxel. The fit is given the true model."""
    rates = np.geomspace(0.01, 300, 60)
    unit = {KTRANS: rates, "ve": 1, "vp": 0}
    arterial, portal = (
        make_interp_spline(
            np.log(rates),
            liver.concentrations(unit | {"arterial_fraction": x}, made.time_s, inputs).T,
        )
        for x in (1, 0)
    )
    plasma = liver.concentrations(
        {**unit, KTRANS: 0, "vp": 1, "arterial_fraction": 1}, made.time_s, inputs
    )
    low, high = np.array([[0.05, 0.2, 0.01, 0.02, 0, 0], [3, 4, 3, 1, 0.5, 1]])

    def residuals(points, which):
        density, t1_s, ktrans, ve, vp, share = np.moveaxis(low + points * (high - low), -1, 0)[
            ..., None
        ]
        vp = vp * (models[which, None] == liver.EXTENDED)
        share = np.where(models[which, None] == liver.LIVER, share, 1)
        at = np.log(ktrans / ve)[..., 0]
        mm = ve * (share * arterial(at) + (1 - share) * portal(at)) + vp * plasma
        signals = liver.spoiled(density, 1 / t1_s + liver.RELAXIVITY * mm, made.flip_deg)
        return (signals - images.T[which]) / 1e-3

    start = np.tile(
        (np.array([0.8, 1, 0.4, 0.25, 0.05, 0.5]) - low) / (high - low), (len(models), 1)
    )
    flat = Gaussian(start, np.tile(np.eye(6), (len(models), 1, 1)))
    best, _ = levenberg_marquardt(by_differences(residuals, 1e-5), start, flat)
    return (low + best.x * (high - low))[:, 2]


def two_steps(path, made):
    """Ktrans for each kind of input function and pair of weights. It is given the true coils."""
    encoding = read_npz(path).encoding(made.flip_deg)
    is_tissue = made.truth["model"] > 0

    models = made.truth["model"][is_tissue]
    mask = encoding.mask

    def ktrans(weights):
        images = reconstructed(encoding, made, weights)
        ktrans_maps = np.full((2, *mask.shape), np.nan)
        for ktrans_map, inputs in zip(
            ktrans_maps, (measured_inputs(images, made, mask), liver.input_functions), strict=True
        ):
            ktrans_map[is_tissue] = fitted(images[:, is_tissue[mask]], made, models, inputs)
        return ktrans_maps

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        tried = np.array(list(pool.map(ktrans, WEIGHTS))).swapaxes(0, 1)
    return {
        name: dict(zip(map(str, WEIGHTS), maps, strict=True))
        for name, maps in zip(("measured inputs", "true inputs"), tried, strict=True)
    }


def errors(ktrans, made):
    estimates, truth = (x[made.truth["model"] > 0] for x in (ktrans, made.truth[KTRANS]))
    return {
        "rmse_per_min": np.sqrt(np.mean((estimates - truth) ** 2)),
        "median_percent": 100 * np.median(np.abs(estimates / truth - 1)),
    }


def main(kind, folder, with_rival):
    made = liver.phantom(SIZES[kind])
    scan = liver.scan(made, kind, FOLD)
    truth = made.truth
    is_tissue = made.truth["model"] > 0
    np.savez(folder / "with-coils.npz", **scan)
    np.savez(folder / "scan.npz", **{key: x for key, x in scan.items() if key != "coils"})
    start = time.process_time()
    result = autoprotocol.map_dce(folder / "scan.npz", HERE.parent / "runs" / kind, force=True)
    cpu_seconds = time.process_time() - start
    maps = result.arrays
    is_covered = (maps[f"{KTRANS}_low"] < truth[KTRANS]) & (truth[KTRANS] < maps[f"{KTRANS}_high"])
    if with_rival:
        tried = two_steps(folder / "with-coils.npz", made)
        rivals = {
            k: {w: errors(x, made) for w, x in by_weight.items()} for k, by_weight in tried.items()
        }
    else:
        stored = HERE.parent / "results" / f"liver-{kind}.json"
        rivals = json.loads(stored.read_text(encoding="utf-8"))["two_steps"]
    results = {
        "size": SIZES[kind],
        "cpu_seconds": cpu_seconds,
        "joint": errors(maps[KTRANS], made),
        "two_steps": rivals,
        "right_model_percent": 100 * np.mean((maps["model"] == truth["model"])[is_tissue]),
        "ktrans_in_95_percent_interval": 100 * is_covered[is_tissue].mean(),
        "t1_median_percent": 100 * np.median(np.abs(maps["t1_s"] / truth["t1_s"] - 1)[is_tissue]),
    }
    results["r_hat_above_3_percent"] = 100 * np.mean(maps["r_hat"][is_tissue] > 3)
    results["flagged_percent"] = 100 * np.mean(maps["flags"][is_tissue] > 0)
    results["delay_rms_s"] = np.sqrt(np.mean(maps["delay_s"][is_tissue] ** 2))
    shown = ("median_r_hat", "median_ess", "median_difference_of_chains", "agreement_on_models")
    save(f"liver-{kind}", results | {key: result.summary[key] for key in shown})
    if kind == "radial" and with_rival:
        rival = min(
            tried["measured inputs"].values(), key=lambda x: errors(x, made)["rmse_per_min"]
        )
        draw(
            {"Truth": truth[KTRANS], "Joint": maps[KTRANS], "Images, then a fit": rival}, is_tissue
        )


def draw(maps, is_tissue):
    with panels(1, 3, 2.8, 2.1) as (figure, axes):
        for ax, (name, values) in zip(axes[0], maps.items(), strict=True):
            image = ax.imshow(np.where(is_tissue, values, np.nan)[16:-16], vmin=0, vmax=1.7)
            ax.set_axis_off()
            ax.set_title(name)
        figure.colorbar(image, ax=axes[0], label="Ktrans (1/min)")
        figure.savefig(HERE.parent / "docs" / "liver.png", dpi=90)


if __name__ == "__main__":
    for kind in [x for x in sys.argv[1:] if x != "--no-rival"] or SIZES:
        with tempfile.TemporaryDirectory() as folder:
            main(kind, Path(folder), "--no-rival" not in sys.argv)

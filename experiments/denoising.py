"""The denoisers beside BM4D, on two phantoms that they have never seen, and on small lesions.

Needs `pip install bm4d scikit-image`. Usage: python experiments/denoising.py
"""

import time

import bm4d
import numpy as np
import smooth_phantom
from common import HERE, RUNS, noisy, save, shared
from figures import panels
from pymatreader import read_mat
from scipy.stats import rice
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from smooth_phantom import cest_map

import autoprotocol

LEVELS = (0.01, 0.03, 0.06)
SCANS = 8
METHODS = ("pca", "mlsvd", "network")


def phantoms():
    values, mask = smooth_phantom.tissue()
    yield "smooth", smooth_phantom.images(values, mask), mask
    folder = shared() / "data" / "denoise"
    clean, mask = (read_mat(folder / f"{name}.mat")[name] for name in ("clean_img", "mask"))
    yield "four spectra", clean.astype(np.float32), mask > 0


def without_noise_floor(mean):
    """The signal whose Rician magnitude has this mean, both in units of one channel's noise."""
    signals = np.linspace(0, 10, 501)
    means = rice.mean(signals)
    strong = np.sqrt(np.maximum(mean**2 - 1, 0))
    return np.where(mean < means[-1], np.interp(mean, means, signals), strong).astype(mean.dtype)


def by_bm4d(images, noise):
    """It is told the true noise, and its noise floor is taken off as the others' is. It takes
    minutes, so its result is kept under runs/experiments."""
    path = RUNS / f"bm4d-{images.sum():.1f}.npz"
    if not path.exists():
        RUNS.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        denoised = noise * without_noise_floor(bm4d.bm4d(images, noise) / noise)
        np.savez(path, images=denoised, seconds=time.perf_counter() - start)
    with np.load(path) as kept:
        return kept["images"], float(kept["seconds"])


def timed(images, mask, method):
    start = time.perf_counter()
    denoised = autoprotocol.denoise(images, mask=mask, method=method).images
    return denoised, time.perf_counter() - start


def scores(denoised, clean, mask):
    """Within the mask, against the largest true value there."""
    denoised, clean = (np.atleast_3d(x) * mask[..., None] for x in (denoised, clean))
    peak = float(np.abs(clean).max())
    _, similar = structural_similarity(denoised, clean, data_range=peak, channel_axis=-1, full=True)
    inside = clean[mask], denoised[mask].astype(clean.dtype)
    return peak_signal_noise_ratio(*inside, data_range=peak), similar[mask].mean()


def judged(outputs, clean, mask):
    """The means over the scans, and the standard error of the map's PSNR."""
    rows = [scores(x, clean, mask) + scores(cest_map(x), cest_map(clean), mask) for x, _ in outputs]
    names = ("psnr_db", "ssim", "map_psnr_db", "map_ssim")
    return dict(zip(names, np.mean(rows, axis=0), strict=True)) | {
        "map_psnr_error_db": np.std(rows, axis=0)[2] / np.sqrt(max(len(rows) - 1, 1)),
        "seconds": min(seconds for _, seconds in outputs),
    }


def compared():
    results = {}
    maps = {}
    for name, clean, mask in phantoms():
        for level in LEVELS:
            scans = [noisy(clean, level, np.random.default_rng(1 + i)) for i in range(SCANS)]
            outputs = {"noisy": [(scans[0], 0)], "bm4d": [by_bm4d(scans[0], level)]}
            outputs |= {method: [timed(x, mask, method) for x in scans] for method in METHODS}
            results[f"{name}, {level:.0%}"] = {
                k: judged(x, clean, mask) for k, x in outputs.items()
            }
        shown = {"truth": clean} | {method: x[0][0] for method, x in outputs.items()}
        maps[name] = {key: np.where(mask, 100 * cest_map(x), np.nan) for key, x in shown.items()}
    draw(maps)
    return results


def draw(maps):
    with panels(len(maps), 6, 1.75, 1.8) as (figure, axes):
        for row, by_method in zip(axes, maps.values(), strict=True):
            low = np.nanmin(by_method["truth"])
            high = np.nanmax(by_method["truth"])
            for ax, (name, values) in zip(row, by_method.items(), strict=True):
                image = ax.imshow(values, vmin=low - 0.5, vmax=high + 0.5, interpolation="nearest")
                ax.set_axis_off()
                ax.set_title(name)
            figure.colorbar(image, ax=row, label="Peak at 2 ppm (% of M0)")
        figure.savefig(HERE.parent / "docs" / "denoising.png", dpi=90)


def lesions():
    """The part of its contrast in the CEST map that a lesion keeps, over the noisy scans."""
    values, mask = smooth_phantom.tissue()
    y, x = np.indices(mask.shape)
    healthy = smooth_phantom.images(values, mask)
    results = {}
    for radius in (1.5, 3):
        inside = np.hypot(y - 33, x - 47) <= radius
        more = values | {"guanidinium.f": values["guanidinium.f"] + 8e-4 * inside}
        clean = np.where(inside[..., None], smooth_phantom.images(more, inside), healthy)
        contrast = cest_map(clean - healthy)[inside].mean()
        for level in LEVELS:
            scans = [noisy(clean, level, np.random.default_rng(seed)) for seed in range(SCANS)]
            error = level * np.linalg.norm(cest_map(np.eye(clean.shape[-1]))) / inside.sum() ** 0.5
            kept = {"contrast": contrast, "standard_errors": contrast / error}
            for method in METHODS:
                denoised = [autoprotocol.denoise(x, mask=mask, method=method).images for x in scans]
                shares = cest_map(denoised - healthy)[:, inside].mean(axis=1) / contrast
                kept[method] = {"mean": shares.mean(), "sd": shares.std(ddof=1)}
            results[f"{inside.sum()} voxels, {level:.0%}"] = kept
    return results


def no_peak():
    """What the CEST map gains, in percent of M0, where no pool lies at 2 ppm."""
    values, mask = smooth_phantom.tissue()
    clean = smooth_phantom.images(values | {"guanidinium.f": np.zeros(mask.shape)}, mask)
    results = {}
    for level in LEVELS:
        images = noisy(clean, level, np.random.default_rng(1))
        gained = 100 * cest_map(autoprotocol.denoise(images, mask=mask).images - clean)[mask]
        results[f"{level:.0%}"] = {"mean": gained.mean(), "largest": np.abs(gained).max()}
    return results


if __name__ == "__main__":
    save("denoising", {"phantoms": compared(), "lesions": lesions(), "no_peak": no_peak()})

"""A digital liver slice and its scan. It shares no code with the product.

It is made on a grid twice as fine as the scan's, its kinetics are stepped in time, and its input
functions are not Parker's: the first pass is a skewed gamma variate.
"""

from typing import NamedTuple

import finufft
import numpy as np
from scipy import signal, stats

TR_S, FLIP_DEG, FRAME_S, RELAXIVITY, HEMATOCRIT = 2.3e-3, 10.0, 3.0, 4.5, 0.42
BEFORE_DEG = (2.0, 2.0, 5.0, 5.0, 15.0, 15.0)
STEP_S = 0.05
TOFTS, EXTENDED, LIVER, OTHER = 1, 2, 3, 0
NAMES = ("proton_density", "t1_s", "ktrans_per_min", "ve", "vp", "arterial_fraction")
# Plausible values, not measurements. Each ellipse is (x, y, half width, half height, turn).
ORGANS = {
    "body": (TOFTS, (0.7, 1.2, 0.08, 0.14, 0, 1), [(0, 0, 0.92, 0.7, 0)]),
    "liver": (
        LIVER,
        (0.85, 0.8, 1.0, 0.3, 0, 0.25),
        [(-0.42, -0.05, 0.38, 0.5, -0.2), (-0.08, -0.34, 0.4, 0.2, 0.1)],
    ),
    "spleen": (EXTENDED, (1, 1.3, 0.7, 0.3, 0.12, 1), [(0.58, 0.2, 0.17, 0.3, -0.4)]),
    "stomach": (TOFTS, (0.9, 1.5, 0.3, 0.35, 0, 1), [(0.48, -0.3, 0.17, 0.14, 0.5)]),
    "metastasis": (EXTENDED, (0.95, 1.4, 0.35, 0.4, 0.06, 1), [(-0.52, 0.14, 0.14, 0.15, 0)]),
    "carcinoma": (LIVER, (0.9, 1.1, 1.4, 0.35, 0, 0.65), [(-0.4, -0.3, 0.11, 0.1, 0)]),
    "spine": (TOFTS, (0.4, 0.6, 0.15, 0.1, 0, 1), [(0.03, 0.42, 0.14, 0.13, 0)]),
    "aorta": (OTHER, (1, 1.6, 0, 0.1, 1 - HEMATOCRIT, 1), [(0.13, 0.15, 0.07, 0.07, 0)]),
    "portal vein": (OTHER, (1, 1.6, 60, 1 - HEMATOCRIT, 0, 0), [(-0.14, 0, 0.05, 0.05, 0)]),
}


class Phantom(NamedTuple):
    images: np.ndarray
    """(frame, row, column), on the fine grid."""
    time_s: np.ndarray
    flip_deg: np.ndarray
    truth: dict
    """On the scan's grid, with each voxel's `model`, which is 0 in vessels and mixed voxels."""


def input_functions(time_s):
    """Arterial and portal plasma, in mM."""
    since = time_s - 30
    blood = 55 * stats.gamma.pdf(since, 7, scale=1.6) + 17 * stats.norm.pdf(since, 24, 7)
    blood += 1.05 * np.exp(-since / 420) * stats.norm.cdf(since, 31, 3.5)
    arterial = blood / (1 - HEMATOCRIT)
    gut = stats.gamma.pdf(np.arange(len(time_s)) * STEP_S - 2, 1.5, scale=9) * STEP_S
    return arterial, signal.fftconvolve(arterial, gut)[: len(time_s)]


def spoiled(density, r1_hz, flip_deg):
    decay, flip = np.exp(-TR_S * r1_hz), np.deg2rad(flip_deg)
    return density * np.sin(flip) * (1 - decay) / (1 - np.cos(flip) * decay)


def concentrations(maps, time_s, inputs=input_functions):
    """By the trapezoid rule on dC/dt = Ktrans (input - C / ve)."""
    fine_s = np.arange(0, time_s[-1] + 2 * STEP_S, STEP_S)
    arterial, portal = inputs(fine_s)
    ktrans, share = maps["ktrans_per_min"] / 60 * STEP_S, maps["arterial_fraction"]
    half, held, found = ktrans / maps["ve"] / 2, 0.0 * ktrans, []
    wanted = set(np.round(time_s / STEP_S).astype(int))
    for i in range(len(fine_s) - 1):
        if i in wanted:
            found.append(held + maps["vp"] * arterial[i])
        entering = (
            portal[i : i + 2].mean() + share * (arterial[i : i + 2] - portal[i : i + 2]).mean()
        )
        held = (held * (1 - half) + ktrans * entering) / (1 + half)
    return np.array(found)


def grid(size):
    """Of twice this size, with the scan's voxels on every second point."""
    return np.indices((2 * size, 2 * size))[::-1] / size - 1


def phantom(size, frames=60, seed=0):
    (x, y), rng = grid(size), np.random.default_rng(seed)
    labels = np.zeros(x.shape, int)
    for label, (_, _, ellipses) in enumerate(ORGANS.values(), 1):
        for x0, y0, width, height, turn in ellipses:
            own = (x - x0 + 1j * (y - y0)) * np.exp(1j * turn)
            labels[np.hypot(own.real / width, own.imag / height) < 1] = label
    table = np.array([(0, 1, 0, 1, 0, 1), *(values for _, values, _ in ORGANS.values())])
    maps = dict(zip(NAMES, np.moveaxis(table[labels], -1, 0), strict=True))
    for name, depth in (
        ("proton_density", 0.1),
        ("t1_s", 0.05),
        ("ktrans_per_min", 0.2),
        ("ve", 0.1),
    ):
        (a, b), (c, d) = rng.uniform(3, 9, 2), rng.uniform(0, 6, 2)
        maps[name] = maps[name] * (1 + depth * np.sin(a * x + c) * np.sin(b * y + d))
    flip_deg = np.array([*BEFORE_DEG, *[FLIP_DEG] * frames])
    time_s, inside = FRAME_S * np.arange(len(flip_deg)), {n: v[labels > 0] for n, v in maps.items()}
    r1_hz = 1 / inside["t1_s"] + RELAXIVITY * concentrations(inside, time_s)
    images = np.zeros((len(time_s), *x.shape))
    images[:, labels > 0] = spoiled(inside["proton_density"], r1_hz, flip_deg[:, None])

    around = [np.roll(labels, (i, j), (0, 1))[::2, ::2] for i in (-1, 0, 1) for j in (-1, 0, 1)]
    models = np.array([OTHER, *(model for model, _, _ in ORGANS.values())])[labels[::2, ::2]]
    truth = {name: v[::2, ::2] for name, v in maps.items()} | {"label": labels[::2, ::2]}
    return Phantom(images, time_s, flip_deg, truth | {"model": models * (np.ptp(around, 0) == 0)})


def coils(size, count):
    """(coil, row, column) on the fine grid: loops about the body, and a smooth phase."""
    x, y = grid(size)
    away = x + 1j * y - 1.3 * np.exp(2j * np.pi * np.arange(count) / count)[:, None, None]
    return away / np.abs(away) / (0.5 + np.abs(away) ** 2) * np.exp(0.6j * x + 0.8j * y**2)


def trajectory(kind, size, frames, fold):
    """(readout, sample, 2) in cycles over the field of view, and each readout's frame.

    A frame has 1/`fold` of the readouts that sample k-space fully.
    """
    along, rng = np.arange(size) - size // 2, np.random.default_rng(0)
    full = {"cartesian": size, "radial": size * np.pi / 2, "spiral": size}[kind]
    frame = (np.arange(int(frames * full / fold)) * fold / full).astype(int)
    if kind == "cartesian":
        chance = 1 / (1 + np.abs(along) / 3)
        lines = np.concatenate(
            [rng.choice(along, n, False, chance / chance.sum()) for n in np.bincount(frame)]
        )
        points = lines[:, None] + 1j * along
    else:
        turn = np.arange(len(frame))[:, None] * np.pi * (3 - 5**0.5)
        along, radius = np.arange(-size, size) / 2, np.arange(2 * size) / (2 * size)
        arm = size / 2 * radius * np.exp(1j * np.pi * radius)
        points = along * np.exp(0.5j * turn) if kind == "radial" else arm * np.exp(1j * turn)
    return np.stack([points.real, points.imag], axis=-1), frame


def scan(made, kind, fold, coil_count=6, snr=30, seed=0):
    """The NumPy layout. `snr` is the liver's before contrast, in a fully sampled frame."""
    size, rng = made.images.shape[-1] // 2, np.random.default_rng(seed)
    points, frame = trajectory(kind, size, len(made.time_s), fold)
    sensitivities, kspace = coils(size, coil_count), []
    for index, image in enumerate(made.images):
        own = points[frame == index].reshape(-1, 2).T.copy() * np.pi / size
        samples = finufft.nufft2d2(*own, sensitivities * image, eps=1e-6, isign=-1, nthreads=1)
        kspace.append(samples.reshape(coil_count, -1, points.shape[1]).swapaxes(0, 1) / 4)
    kspace, shading = np.concatenate(kspace), np.linalg.norm(sensitivities, axis=0)
    liver = (made.images[len(BEFORE_DEG)] * shading)[::2, ::2][made.truth["label"] == 2].mean()
    noise = rng.normal(0, np.sqrt(size * points.shape[1]) * liver / snr, (2, *kspace.shape))
    return {
        "kspace": (kspace + noise[0] + 1j * noise[1]).astype(np.complex64),
        "trajectory": points,
        "frame": frame,
        "matrix": (size, size),
        "time_s": made.time_s,
        "flip_deg": made.flip_deg,
        "tr_s": TR_S,
        "coils": sensitivities[:, ::2, ::2],
    }

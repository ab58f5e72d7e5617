"""A digital brain slice: folded grey and white matter, a tumour, smooth fields and coil shading."""

import numpy as np
from scipy.ndimage import gaussian_filter

# White matter, grey matter, tumour. They are plausible values, not measurements.
TISSUES = {
    "water.t1_s": (1.05, 1.6, 2.2),
    "water.t2_s": (0.065, 0.095, 0.13),
    "amide.concentration_mm": (350, 480, 750),
    "amide.k_hz": (35, 45, 60),
    "amide.t2_s": (0.05, 0.06, 0.07),
    "mt.f": (0.16, 0.08, 0.05),
    "mt.k_hz": (25, 40, 55),
    "mt.t2_s": (40e-6, 47e-6, 50e-6),
    "mt.shift_ppm": (-2.3, -1.8, -1.2),
}


def brain(size, seed=0):
    """Each parameter's map, and M0, which is 0 outside the head."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]

    def smooth(width):
        field = gaussian_filter(rng.normal(size=x.shape), width * size)
        return field / np.abs(field).max()

    radius = np.hypot(x / 0.75, y / 0.92)
    is_grey = radius + 0.35 * smooth(0.015) > 0.72
    labels = np.where(np.hypot(x - 0.25, y + 0.3) + 0.08 * smooth(0.03) < 0.2, 2, is_grey)
    truth = {
        name: gaussian_filter(np.array(values, float)[labels], 0.6) * (1 + 0.12 * smooth(0.04))
        for name, values in TISSUES.items()
    }
    truth["field.b0_shift_ppm"] = 0.2 * y**3 + 0.08 * smooth(0.1)
    truth["field.b1_scale"] = 1.1 - 0.22 * np.minimum(radius, 1) ** 2
    return truth, (radius < 1) * (0.8 + 0.4 * radius**2)

"""A Z-spectrum phantom whose tissue varies smoothly, and the CEST map that is fitted to it.

It shares neither its anatomy nor its solver with what the denoiser is trained on.
"""

import numpy as np
from common import scenario_of

import autoprotocol

OFFSETS_PPM = np.arange(-100, 100) / 10
SIZE = 80
SCENARIO = """
scanner: {b0_t: 9.4}
tissue:
  water: {t1_s: [1.6, 2.2], t2_s: [0.035, 0.06]}
  pools:
    mt: {lineshape: super-lorentzian, shift_ppm: -1, f: [0.03, 0.1], k_hz: 40, t1_s: 1.3,
         t2_s: 9e-6}
    amide: {shift_ppm: 3.5, f: [4e-4, 1.2e-3], k_hz: 30, t1_s: 1.3, t2_s: 0.03}
    amine: {shift_ppm: 3, f: [2e-4, 5e-4], k_hz: 5500, t1_s: 1.3, t2_s: 0.1}
    guanidinium: {shift_ppm: 2, f: [1e-4, 9e-4], k_hz: 500, t1_s: 1.3, t2_s: 0.1}
    hydroxyl: {shift_ppm: 0.9, f: 3e-4, k_hz: 2000, t1_s: 1.3, t2_s: 0.05}
    noe: {shift_ppm: -3.5, f: [2e-3, 6e-3], k_hz: 16, t1_s: 1.3, t2_s: 0.001}
field: {b0_shift_ppm: [-0.05, 0.05], b1_scale: [0.9, 1.1]}
estimate: [guanidinium.f]
noise: 0.01
"""


def tissue():
    """Each parameter sweeps its range in two crossed waves, half a slice to a slice long."""
    model = scenario_of(SCENARIO).model
    rng = np.random.default_rng(2023)
    y, x = np.mgrid[-0.5 : 0.5 : SIZE * 1j, -0.5 : 0.5 : SIZE * 1j]
    values = {}
    for name in model.varying:
        turned = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
        waves = (
            np.sin(2 * np.pi * (rng.uniform(1, 2) * along + rng.random()))
            for along in (turned.real, turned.imag)
        )
        values[name] = model.priors[name].at(0.5 + sum(waves) / 4)
    return values, np.hypot(x, y) < 0.48


def images(values, mask):
    """(row, column, offset), after 2 s at 1 µT."""
    schedule = autoprotocol.Schedule(*np.broadcast_arrays(1.0, 2.0, OFFSETS_PPM, 90.0, 30.0))
    inside = {name: x[mask] for name, x in values.items()}
    clean = np.zeros((*mask.shape, len(OFFSETS_PPM)), np.float32)
    clean[mask] = autoprotocol.simulate(scenario_of(SCENARIO), schedule, inside, solver="numerical")
    return clean


def cest_map(images, offsets_ppm=OFFSETS_PPM):
    """The depth of a Lorentzian at 2 ppm, 0.8 ppm wide, on a cubic from 1 to 3.2 ppm."""
    used = (offsets_ppm > 0.99) & (offsets_ppm < 3.21)
    x = offsets_ppm[used] - 2
    model = np.column_stack([-1 / (1 + (x / 0.4) ** 2), np.vander(x, 4)])
    return images[..., used] @ np.linalg.pinv(model)[0]

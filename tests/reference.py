"""An independent simulator: the textbook matrix and SciPy's exponential, one voxel at a time.

It shares no code with the product. Magnetizations are absolute, and ordered pool by pool.
"""

import numpy as np
from scipy.integrate import quad
from scipy.linalg import expm

GAMMA = 2 * np.pi * 42.5764


def line(shape, offset, t2):
    """The absorption line, of unit area."""
    x = offset * t2
    if shape == "lorentzian":
        return t2 / np.pi / (1 + x**2)
    if shape == "gaussian":
        return t2 / np.sqrt(2 * np.pi) * np.exp(-(x**2) / 2)

    def integrand(theta):
        c = abs(3 * np.cos(theta) ** 2 - 1)
        return np.sin(theta) * np.sqrt(2 / np.pi) * t2 / c * np.exp(-2 * (x / c) ** 2)

    magic = np.arccos(3**-0.5)
    near = magic + np.outer([-1, 1], np.geomspace(1e-6, 0.5, 12)).ravel()
    return quad(integrand, 0, np.pi / 2, points=[magic, *near], epsabs=0, epsrel=1e-12, limit=500)[
        0
    ]


class Voxel:
    def __init__(self, scenario, values):
        p = {name: prior.middle for name, prior in scenario.model.priors.items()} | values
        self.ppm = scenario.scanner.field_t * GAMMA
        self.b0, self.b1 = p["field.b0_shift_ppm"], p["field.b1_scale"]
        self.pools = [(1.0, 0.0, 0.0, p["water.t1_s"], p["water.t2_s"], None)]
        for name, pool in scenario.tissue.pools.items():
            f = p[f"{name}.f"] if pool.f else p[f"{name}.concentration_mm"] * pool.protons / 110_000
            rest = (p[f"{name}.{key}"] for key in ("k_hz", "shift_ppm", "t1_s", "t2_s"))
            self.pools.append((f, *rest, pool.lineshape))
        self.m = np.array([*(x for pool in self.pools for x in (0, 0, pool[0])), 1.0])

    def propagator(self, time_s, b1_ut=0.0, offset_ppm=0.0, phase=0.0):
        a = np.zeros((len(self.m),) * 2)
        w1 = b1_ut * self.b1 * GAMMA
        wx, wy = w1 * np.cos(phase), w1 * np.sin(phase)
        for i, (f, k, shift, t1, t2, shape) in enumerate(self.pools):
            x, z = 3 * i, 3 * i + 2
            dw = (shift + self.b0 - offset_ppm) * self.ppm
            if shape:
                a[z, z] -= 1 / t1 + (np.pi * w1**2 * line(shape, dw, t2) if w1 else 0)
            else:
                a[x : z + 1, x : z + 1] += [
                    [-1 / t2, dw, -wy],
                    [-dw, -1 / t2, wx],
                    [wy, -wx, -1 / t1],
                ]
            a[z, -1] = f / t1
            for c in (2,) if shape else (0, 1, 2):
                a[np.ix_([c, x + c], [c, x + c])] += [[-k * f, k], [k * f, -k]]
        return expm(a * time_s)

    def evolve(self, *arguments, **keywords):
        self.m = self.propagator(*arguments, **keywords) @ self.m

    def keep_effective_field(self, b1_ut, offset_ppm):
        field = np.array([b1_ut * self.b1 * GAMMA, 0, (self.b0 - offset_ppm) * self.ppm])
        if b1_ut:
            self.m[:3] = field * (field @ self.m[:3]) / (field @ field)

    def spoil(self):
        self.m[0:-1:3] = self.m[1:-1:3] = 0

    def excite(self, flip_deg):
        angle = np.radians(flip_deg) * self.b1
        signal = self.m[2] * np.sin(angle)
        self.m[2] *= np.cos(angle)
        return signal


def envelope(saturation):
    """The documented shapes, with an RMS of 1."""
    if not isinstance(saturation.pulse, str):
        amplitude, phase_deg = saturation.pulse
        shape = amplitude * np.exp(1j * np.radians(phase_deg))
    elif saturation.samples:
        t = (np.arange(saturation.samples) + 0.5) / saturation.samples - 0.5
        shape = {
            "gaussian": (1 + np.cos(2 * np.pi * t)) / 2 * np.exp(-0.04 * np.pi * t**2),
            "sinc-gauss": np.sinc(2 * t) * np.exp(-2 * t**2),
        }[saturation.pulse]
    else:
        shape = np.ones(1)
    return shape / np.sqrt(np.mean(np.abs(shape) ** 2))


def saturate(voxel, scenario, b1_ut, tsat_s, offset_ppm):
    """Every pulse in turn. Returns the time that a spin-lock takes beyond each end of Tsat."""
    saturation, beyond_s = scenario.saturation, 0
    pulse_s, gap_s = saturation.pulse_s or tsat_s, saturation.gap_s or 0
    pulse, shape = np.eye(len(voxel.m)), envelope(saturation)
    for value in shape:
        step = voxel.propagator(
            pulse_s / len(shape), b1_ut * abs(value), offset_ppm, -np.angle(value)
        )
        pulse = step @ pulse
    if "spin-lock" in saturation.pulse:
        # Water starts along z and must end along the field (w1, 0, -offset), up to its sign.
        tilt = np.arctan2(b1_ut * GAMMA, abs(offset_ppm) * voxel.ppm) * (
            1 if offset_ppm < 0 else -1
        )
        down, up = (voxel.propagator(1e-3, tilt / 1e-3 / GAMMA, 0, x * np.pi / 2) for x in (-1, 1))
        pause, beyond_s = voxel.propagator(130e-6), 1.13e-3
        pulse = up @ pause @ pulse @ pause @ down
    gap = voxel.propagator(max(gap_s - 2 * beyond_s, 0))
    for index in range(round((tsat_s + gap_s) / (pulse_s + gap_s)) if tsat_s else 0):
        if index:
            voxel.m = gap @ voxel.m
            if saturation.spoil:
                voxel.spoil()
        voxel.m = pulse @ voxel.m
    return beyond_s


def fingerprint(scenario, schedule, values, dephased=True):
    """With the single readout. Only a continuous wave is dephased."""
    voxel, delay_s, signals = Voxel(scenario, values), scenario.readout.delay_s, []
    for b1_ut, tsat_s, offset_ppm, flip_deg, trec_s in zip(*schedule):
        beyond_s = saturate(voxel, scenario, b1_ut, tsat_s, offset_ppm)
        if dephased and scenario.saturation.pulse == "cw":
            voxel.keep_effective_field(b1_ut, offset_ppm)
        voxel.spoil()
        voxel.evolve(delay_s - beyond_s)
        signals.append(voxel.excite(flip_deg))
        voxel.evolve(trec_s - delay_s - beyond_s)
    return np.array(signals)


def fingerprints(scenario, schedule, values, dephased=True):
    voxels = (dict(zip(values, row)) for row in zip(*values.values()))
    return np.array([fingerprint(scenario, schedule, voxel, dephased) for voxel in voxels])

"""Simulated series: the forward model's signals on random anatomy, with Rician noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int
from scipy import fft

from autoprotocol.denoising.anatomy import anatomy, log_uniform
from autoprotocol.forward.batches import Simulator, simulator
from autoprotocol.forward.definitions import Value
from autoprotocol.forward.distributions import Distribution
from autoprotocol.forward.model import Model
from autoprotocol.forward.prior import Prior
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule

SIZE = 64
_OFFSETS_PER_CALL = 16
_FIELDS_T = (3.0, 11.7)
_SOLUTES = {  # shift in ppm; ranges of the fraction, of the rate in 1/s and of T2 in s
    "amide": (3.5, (1e-4, 6e-3), (20, 200), (0.005, 0.1)),
    "amine": (3.0, (5e-5, 3e-3), (500, 7000), (0.01, 0.1)),
    "guanidinium": (2.0, (5e-5, 4e-3), (100, 1500), (0.01, 0.1)),
    "hydroxyl": (1.0, (5e-5, 3e-3), (800, 4000), (0.01, 0.1)),
    "noe": (-3.5, (2e-4, 2e-2), (8, 30), (3e-4, 5e-3)),
}


class Scene(NamedTuple):
    """One simulated slice, in units of one channel's noise."""

    clean: Float[np.ndarray, "height width image"]
    """The signals without noise."""
    noisy: Float[np.ndarray, "height width image"]
    inside: Bool[np.ndarray, "height width"]
    lesions: Int[np.ndarray, "height width"]


type Scenes = Callable[[np.random.Generator], Scene]


def z_spectra(rng: np.random.Generator) -> Scene:
    """A slice of Z-spectra of seven pools, at a random field, saturation and list of offsets."""
    model = _seven_pools(rng.choice(_FIELDS_T))
    offsets = _offsets(rng)
    b1_ut = log_uniform(rng, 0.3, 4)
    tsat_s = log_uniform(rng, 0.3, 5)
    parts = [
        simulator(model, Schedule(*np.broadcast_arrays(b1_ut, tsat_s, x, 90.0, 30.0)), "analytical")
        for x in np.resize(offsets, (-(-len(offsets) // _OFFSETS_PER_CALL), _OFFSETS_PER_CALL))
    ]
    return _scene(
        rng,
        model,
        lambda values: np.hstack([part(values) for part in parts])[:, : len(offsets)],
        log_uniform(rng, 0.002, 0.1),
    )


def fingerprints(model: Model, schedule: Schedule) -> Scenes:
    """A source of slices for this schedule, with from 0.5 to 8 times the model's noise."""
    simulate = simulator(model, schedule)
    return lambda rng: _scene(rng, model, simulate, model.noise * log_uniform(rng, 0.5, 8))


def _scene(rng: np.random.Generator, model: Model, simulate: Simulator, noise: float) -> Scene:
    names = model.varying
    is_field = np.array([name.startswith("field.") for name in names])
    is_size = np.array([name.endswith((".f", ".concentration_mm")) for name in names])
    unit_values, m0, lesions = anatomy(rng, SIZE, is_field, is_size)
    inside = m0 > 1e-3
    values = {name: model.priors[name].at(x[inside]) for name, x in zip(names, unit_values)}
    signals = simulate(values)
    clean = np.zeros((SIZE, SIZE, signals.shape[1]), np.float32)
    clean[inside] = np.nan_to_num(signals) * m0[inside, None] / noise
    is_masked = rng.random() < 0.6
    inside = m0 > 0.3 if is_masked else np.ones_like(inside)
    return Scene(clean, np.abs(clean + _noise(rng, clean.shape)), inside, lesions)


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...]
) -> Complex[np.ndarray, "height width image"]:
    """Complex noise. In a quarter of the draws it is zero-filled, or also filtered, in k-space."""
    noise = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
    if rng.random() < 0.75:
        return noise
    relative_k = np.abs(fft.fftfreq(SIZE)) / rng.uniform(0.25, 0.5, (2, 1))
    windows = (relative_k <= 1) * np.exp(-rng.choice([0, 1]) * relative_k**2)
    window = np.outer(*windows)[..., None].astype(np.float32)
    return fft.ifft2(fft.fft2(noise, axes=(0, 1)) * window, axes=(0, 1)) / np.mean(window**2) ** 0.5


def _offsets(rng: np.random.Generator) -> Float[np.ndarray, " image"]:
    """A random list of offsets in ppm."""
    count = round(log_uniform(rng, 10, 130))
    max_ppm = log_uniform(rng, 4, 12)
    offsets = np.linspace(-1, 1, count) + rng.uniform(-0.01, 0.01)
    match rng.integers(5):
        case 0:  # sparse in the wings
            offsets = np.sinh(3 * offsets) / np.sinh(3) * 3
        case 1:  # one side only
            offsets = (offsets + 1.1) / 3
    offsets *= max_ppm * rng.choice([-1, 1])
    match rng.integers(10):
        case 0:  # in the order of acquisition
            offsets = offsets[np.argsort(-np.abs(offsets))]
        case 1:
            offsets = rng.permutation(offsets)
        case 2 | 3:  # with reference images
            offsets[:: rng.integers(8, 3 * count)] = -300
    return offsets


def _seven_pools(b0_t: float) -> Model:
    values: dict[str, Value] = {
        "water.t1_s": Distribution.log_uniform(0.8, 3.5),
        "water.t2_s": Distribution.log_uniform(0.02, 0.7),
        "field.b0_shift_ppm": (-0.4, 0.4),
        "field.b1_scale": (0.6, 1.4),
        "mt.shift_ppm": (-2.5, 0),
        "mt.f": (0, 0.2),
        "mt.k_hz": (15, 70),
        "mt.t1_s": 1,
        "mt.t2_s": (8e-6, 14e-6),
        "mt.lineshape": "super-lorentzian",
    }
    for name, (shift_ppm, *ranges) in _SOLUTES.items():
        for key, ends in zip(("f", "k_hz", "t2_s"), ranges):
            values[f"{name}.{key}"] = Distribution.log_uniform(*ends)
        values |= {f"{name}.shift_ppm": shift_ppm, f"{name}.t1_s": 1}
    return Model(Acquisition(float(b0_t)), Prior(values), m0_known=True)

"""Files to time the product on. No setting was tuned to any of them."""

import sys

import nibabel
import numpy as np
from common import HERE, noisy, random_schedule

import autoprotocol

sys.path.append(str(HERE.parent))
from tests import liver

_SCENARIO = """\
scanner: {{b0_t: 7}}
tissue:
  water: {{t1_s: [1.2, 2.2], t2_s: [0.03, 0.09]}}
  pools: {{{pools}}}
field: {{b0_shift_ppm: [-0.2, 0.2]}}
estimate: [p0.f, p0.k_hz]
noise: 0.002
schedule:
  {{images: {images}, max_time_s: {time_s}, b1_ut: [0, 5], tsat_s: {tsat_s}, offset_ppm: [-8, 8],
    flip_deg: [20, 90], trec_s: [0.4, 5]}}
saturation: {{{saturation}}}
"""


def _scenario(images=12, pools=2, pulses=None):
    solutes = (
        f"p{i}: {{shift_ppm: {2.7 - 0.35 * i:.2f}, f: {0.001 if i else [0.0005, 0.004]}, "
        f"k_hz: {300 if i else [50, 900]}, t1_s: 1.4, t2_s: 0.02}}"
        for i in range(pools - 1)
    )
    return _SCENARIO.format(
        pools=", ".join(solutes),
        images=images,
        time_s=images * 4,
        tsat_s=[0.02, round(0.02 * pulses, 2)] if pulses else [0.3, 3],
        saturation="pulse: block, pulse_s: 0.01, gap_s: 0.01" if pulses else "",
    )


SCENARIOS = {
    "small": _scenario(),
    "large": _scenario(60, 5),
    "usual": _scenario(30),
    "images": _scenario(300),
    "pools": _scenario(30, 20),
    "train": _scenario(30, pulses=50),
    "pulses": _scenario(30, pulses=500),
}
SHAPES = {
    "small": (72, 60, 1),
    "large": (150, 130, 20),
    "usual": (150, 130, 15),
    "voxels": (150, 130, 150),
}


def make(folder):
    """Each scenario, two schedules for it, and scans of the first. What is there is kept."""
    for name, text in SCENARIOS.items():
        (folder / f"{name}.yaml").write_text(text, encoding="utf-8")
        scenario = autoprotocol.load_scenario(folder / f"{name}.yaml")
        rng = np.random.default_rng(0)
        for suffix in ("", "-other"):
            drawn = random_schedule(scenario, scenario.schedule.images[0], rng)
            path = folder / f"{name}{suffix}.csv"
            header = ",".join(drawn._fields)
            np.savetxt(path, np.transpose(drawn), "%.2f", ",", header=header, comments="")
    for name, shape in SHAPES.items():
        if not (folder / f"{name}.nii").exists():
            _scan(folder, "usual" if name == "voxels" else name, shape, folder / f"{name}.nii")
    for name, size in (("small", 24), ("large", 48)):
        scan = liver.scan(liver.phantom(size, frames=40, seed=5), "spiral", 6, coil_count=3)
        np.savez(folder / f"{name}.npz", **scan)


def _scan(folder, name, shape, path):
    """A slice of smooth tissue, repeated with new noise."""
    scenario = autoprotocol.load_scenario(folder / f"{name}.yaml")
    rng = np.random.default_rng(1)
    x, y = np.meshgrid(*(np.linspace(0, 5, n) for n in shape[:2]), indexing="ij")
    priors = scenario.model.priors
    values = {}
    for i, key in enumerate(scenario.model.varying):
        values[key] = priors[key].at(0.5 + 0.4 * np.sin(x + i) * np.cos(y * (1 + i / 3)))
    schedule = autoprotocol.read_schedule(folder / f"{name}.csv")
    clean = np.asarray(autoprotocol.simulate(scenario, schedule, values, "numerical"))
    slices = [(8000 * noisy(clean, scenario.noise, rng)).astype(np.int16) for _ in range(shape[2])]
    nibabel.Nifti1Image(np.stack(slices, 2), np.eye(4)).to_filename(path)

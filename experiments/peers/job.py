"""What every simulator plays: 30 saturations of one isochromat, each read as water's Mz."""

from typing import NamedTuple

import numpy as np
from common import scenario_of

import autoprotocol

IMAGES = 30
DELAY_S = 0.008
B0_T = 3
HZ_PER_UT = 42.5764
PULSES = 10
PULSE_S = 0.1
GAP_S = 0.1
SAMPLES = 40
SATURATIONS = ("cw", "block", "gaussian")
_SOLUTES = {
    "amide": "shift_ppm: 3.5, f: [1e-3, 9e-3], k_hz: [5, 95], t1_s: 1.3, t2_s: 0.04",
    "guanidine": "shift_ppm: 2, f: [1e-4, 1e-3], k_hz: [500, 1500], t1_s: 1.3, t2_s: 0.1",
    "amine": "shift_ppm: 3, f: [1e-4, 1e-3], k_hz: [3000, 7000], t1_s: 1.3, t2_s: 0.1",
    "hydroxyl": "shift_ppm: 1.3, f: [1e-4, 1e-3], k_hz: [1000, 4000], t1_s: 1.3, t2_s: 0.05",
    "noe": "shift_ppm: -3.5, f: [1e-3, 9e-3], k_hz: [5, 30], t1_s: 1.3, t2_s: 0.005",
}
_MT = "lineshape: lorentzian, shift_ppm: 0, f: [0.02, 0.28], k_hz: [5, 75], t1_s: 1, t2_s: 40e-6"
_SCENARIO = """\
scanner: {b0_t: 3}
tissue: {water: {t1_s: [1, 2], t2_s: [0.05, 0.12]}, pools: {%s}}
field: {b0_shift_ppm: [-0.3, 0.3], b1_scale: [0.85, 1.15]}
estimate: [amide.f]
noise: 0.002
saturation: {%s}
"""


class Job(NamedTuple):
    scenario: autoprotocol.Scenario
    schedule: autoprotocol.Schedule
    """Its excitations are too small to matter, since not every peer has them."""

    @property
    def is_train(self):
        return self.scenario.saturation.name != "cw"

    @property
    def has_semisolid(self):
        return "mt" in self.scenario.tissue.pools

    @property
    def shape(self):
        """The steps of one pulse, over their RMS."""
        return self.scenario.protocol.segments[0].saturation.shape.values.real

    @property
    def moving(self):
        """The schedule's fields that a gradient is taken by. A pulse count has none."""
        names = ("b1_ut", "offset_ppm", "trec_s", *["tsat_s"] * (not self.is_train))
        return {name: getattr(self.schedule, name) for name in names}

    def tissues(self, voxels):
        """The same first voxels, whatever their count. They repeat after 4,096."""
        drawn = autoprotocol.draw_tissues(self.scenario, 4096)
        values = {name: np.resize(np.array(x, float), voxels) for name, x in drawn.items()}
        values["field.b0_shift_ppm"][0] = 0  # BMCTool, which plays this one, shifts it another way
        return values

    def columns(self, values):
        """Each key as (voxel, pool), with water first and the semisolid pool last."""
        full = np.ones(len(values["amide.f"]))
        given = {name: x.middle for name, x in self.scenario.model.priors.items()} | values
        given |= {"water.f": 1, "water.k_hz": 0, "water.shift_ppm": 0}
        pools = ("water", *self.scenario.tissue.pools)
        keys = ("f", "k_hz", "t1_s", "t2_s", "shift_ppm")
        return [np.column_stack([full * given[f"{p}.{key}"] for p in pools]) for key in keys]


def job_of(pools, saturation):
    """A wave is long enough for its ripple to die, so a voxel and an isochromat agree."""
    chosen = dict(list(_SOLUTES.items())[: max(pools - 2, 1)]) | ({"mt": _MT} if pools > 2 else {})
    keys = f"pulse: {saturation}"
    keys += f", pulse_s: {PULSE_S}, gap_s: {GAP_S}, isochromats: 1" * (saturation != "cw")
    keys += f", samples: {SAMPLES}" * (saturation == "gaussian")
    scenario = scenario_of(
        _SCENARIO % (", ".join(f"{k}: {{{v}}}" for k, v in chosen.items()), keys)
    )
    ends = np.array([[0.2, 2, 2, 1e-3, 1], [4, 3, 6, 1e-3, 3]])[..., None]
    fields = np.random.default_rng(0).uniform(*ends, (5, IMAGES)).round(3)
    if saturation != "cw":
        fields[1] = PULSES * (PULSE_S + GAP_S) - GAP_S
    return Job(scenario, autoprotocol.Schedule(*fields))

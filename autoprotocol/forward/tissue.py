"""From parameter values, in the user's units, to the pools that the solvers play."""

import jax.numpy as jnp

from autoprotocol import units
from autoprotocol.forward.draws import Parameters
from autoprotocol.forward.model import Model, PoolLayout
from autoprotocol.physics.pools import Pool, Tissue, Water


def tissue_of(model: Model, values: Parameters) -> Tissue:
    value = {name: jnp.asarray(prior.middle, float) for name, prior in model.parameters} | values
    b0_t, b0_shift_ppm = model.acquisition.b0_t, value["field.b0_shift_ppm"]

    def pool(layout: PoolLayout) -> Pool:
        name = layout.name
        if layout.protons is None:
            fraction = value[f"{name}.f"]
        else:
            fraction = units.mm_to_fraction(value[f"{name}.concentration_mm"], layout.protons)
        return Pool(
            r1_hz=1 / value[f"{name}.t1_s"],
            r2_hz=1 / value[f"{name}.t2_s"],
            shift_rad_s=units.ppm_to_rad_s(value[f"{name}.shift_ppm"] + b0_shift_ppm, b0_t),
            fraction=fraction,
            k_hz=value[f"{name}.k_hz"],
        )

    semisolid = next((layout for layout in model.pools if layout.lineshape), None)
    return Tissue(
        water=Water(
            r1_hz=1 / value["water.t1_s"],
            r2_hz=1 / value["water.t2_s"],
            shift_rad_s=units.ppm_to_rad_s(b0_shift_ppm, b0_t),
        ),
        solutes=tuple(pool(layout) for layout in model.pools if not layout.lineshape),
        semisolid=pool(semisolid) if semisolid else None,
        b1_scale=value["field.b1_scale"],
        lineshape=semisolid.lineshape if semisolid else None,
        ppm_rad_s=units.ppm_to_rad_s(1.0, b0_t),
    )

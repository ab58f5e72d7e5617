"""From parameter values, in the user's units, to the pools that the solvers play."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp

from autoprotocol import units
from autoprotocol.forward.model import Model
from autoprotocol.forward.parameters import PoolLayout, group_of
from autoprotocol.forward.prior import Prior
from autoprotocol.physics.pools import Pool, Tissue, Water


def tissue_of(model: Model, values: Mapping[str, Any]) -> Tissue:
    """The pools at the model's field. See `Prior.tissue`."""
    return pools_at(model.prior, values, model.acquisition.b0_t)


def pools_at(prior: Prior, values: Mapping[str, Any], b0_t: float) -> Tissue:
    """The implementation of `Prior.tissue`."""
    parameters = prior.evaluate(values, [name for name in prior.marginals if group_of(name)])
    value = {name: jnp.asarray(x, float) for name, x in parameters.items()}
    b0_shift_ppm = value["field.b0_shift_ppm"]

    def pool(layout: PoolLayout) -> Pool:
        name = layout.name
        size = value[layout.size_name]
        return Pool(
            r1_hz=1 / value[f"{name}.t1_s"],
            r2_hz=1 / value[f"{name}.t2_s"],
            shift_rad_s=units.ppm_to_rad_s(value[f"{name}.shift_ppm"] + b0_shift_ppm, b0_t),
            fraction=size if layout.protons is None else units.mm_to_fraction(size, layout.protons),
            k_hz=value[f"{name}.k_hz"],
        )

    semisolid = next((layout for layout in prior.pools if layout.lineshape), None)
    return Tissue(
        water=Water(
            r1_hz=1 / value["water.t1_s"],
            r2_hz=1 / value["water.t2_s"],
            shift_rad_s=units.ppm_to_rad_s(b0_shift_ppm, b0_t),
        ),
        solutes=tuple(pool(layout) for layout in prior.pools if not layout.lineshape),
        semisolid=pool(semisolid) if semisolid else None,
        b1_scale=value["field.b1_scale"],
        lineshape=semisolid.lineshape if semisolid else None,
        ppm_rad_s=units.ppm_to_rad_s(1.0, b0_t),
    )

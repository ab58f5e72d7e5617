"""A fit as the maps, tables and warnings that users get."""

from typing import Any

import numpy as np

from autoprotocol.dce.fitting import Fit
from autoprotocol.dce.protocol import Protocol
from autoprotocol.dce.tissue import MODELS
from autoprotocol.inference.diagnostics import POOR_R_HAT

_NATIVE = ("proton_density", "t1_s", "residual")
_UNMIXED, _APART = 0.5, 0.1
_STUCK, _STUCK_R_HAT = 0.02, 3


def maps_of(fit: Fit, protocol: Protocol) -> dict[str, np.ndarray]:
    """Without an agent, only those that need none."""
    found: dict[str, np.ndarray] = {}
    for name, x in fit.maps.items():
        found |= {name: x.mean, f"{name}_sd": x.sd, f"{name}_low": x.low, f"{name}_high": x.high}
    ktrans = fit.maps["ktrans_per_min"]
    found |= {
        "model": 1 + fit.models,
        "r_hat": ktrans.r_hat,
        "ess": ktrans.ess,
        "residual": np.sqrt(np.mean(fit.residual**2, axis=0)),
    }
    return {n: x for n, x in found.items() if protocol.dose or n.startswith(_NATIVE)}


def curves_of(fit: Fit) -> dict[str, np.ndarray]:
    found = {"time_s": fit.time_s}
    for name, x in fit.curves.items():
        found |= {f"{name}_mm": x.mean, f"{name}_mm_low": x.low, f"{name}_mm_high": x.high}
    return found


def summary_of(fit: Fit, protocol: Protocol) -> dict[str, Any]:
    ktrans, is_measured = fit.maps["ktrans_per_min"], protocol.measured_input is not None
    fitted = [name for name in fit.inputs if not is_measured or name.startswith(("peak", "portal"))]
    apart = float(np.median(np.ptp(fit.chain_ktrans, axis=0) / ktrans.mean))
    unmixed, warnings = float(np.mean(ktrans.r_hat > POOR_R_HAT)), []
    if protocol.dose and (apart > _APART or unmixed > _UNMIXED):
        warnings.append(
            f"The chains' Ktrans differ by {apart:.0%} in the median voxel, and have not mixed in "
            f"{unmixed:.0%} of the voxels. Raise --effort."
        )
    if protocol.dose and (stuck := np.mean(ktrans.r_hat > _STUCK_R_HAT)) > _STUCK:
        warnings.append(
            f"The chains ended at different values in {stuck:.0%} of the voxels. Do not trust "
            f"those with an r_hat above {_STUCK_R_HAT}."
        )
    return {
        "voxels": len(fit.models),
        "frames": len(protocol.time_s),
        "models": dict(zip(MODELS, np.bincount(fit.models, minlength=len(MODELS)).tolist())),
        "noise": fit.noise,
        "chains": len(fit.chain_ktrans),
        "median_r_hat": float(np.median(ktrans.r_hat)),
        "median_ess": float(np.median(ktrans.ess)),
        "median_difference_of_chains": apart,
        "agreement_on_models": fit.agreement,
        "scale": "the measured input function"
        if is_measured
        else f"Parker's washout, for {protocol.dose:g} mmol/kg and a hematocrit of "
        f"{protocol.hematocrit:g}",
        "relaxivity": protocol.relaxivity,
        "inputs": {n: {k: float(x) for k, x in fit.inputs[n]._asdict().items()} for n in fitted},
        "warnings": warnings,
    }


def examples_of(fit: Fit, protocol: Protocol) -> dict[str, tuple[np.ndarray, ...]]:
    """The times, and each model's mean curve as fitted and as the data have it."""
    return {
        name: (
            protocol.time_s,
            *(x[:, own].mean(axis=1) for x in (fit.fitted, fit.fitted - fit.residual)),
        )
        for index, name in enumerate(MODELS)
        if (own := fit.models == index).any()
    }

"""A fit as the maps, tables and warnings that users get."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from autoprotocol.dce.fitting import Fit
from autoprotocol.dce.protocol import Protocol
from autoprotocol.dce.tissue import MODELS
from autoprotocol.estimators.flags import OUTSIDE, UNEXPLAINED, outside_counts
from autoprotocol.inference.diagnostics import POOR_R_HAT

_NATIVE = ("proton_density", "t1_s", "residual", "misfit", "flags")
# Each of these limits, where it is exceeded, gives a warning.
_MAX_CHAIN_DIFFERENCE = 0.1  # the chains' relative difference in Ktrans, in the median voxel
_MAX_UNMIXED = 0.5  # this and the next two are fractions of the voxels
_MAX_STUCK = 0.02
_MAX_FLAGGED = 0.1
_STUCK_R_HAT = 3
_MAX_SHIFT_S = 15.0  # more than the blood takes from an artery to most tissue


def maps_of(fit: Fit, protocol: Protocol) -> dict[str, Float[np.ndarray, " voxel"]]:
    """Each map under its file's name. With a dose of 0, only those that need no agent."""
    maps: dict[str, np.ndarray] = {}
    for name, x in fit.maps.items():
        maps |= {name: x.mean, f"{name}_sd": x.sd, f"{name}_low": x.low, f"{name}_high": x.high}
    ktrans = fit.maps["ktrans_per_min"]
    maps |= {
        "model": 1 + fit.models,
        "r_hat": ktrans.r_hat,
        "ess": ktrans.ess,
        "residual": np.sqrt(np.mean(fit.residual**2, axis=0)),
        "misfit": fit.misfit.ratio,
        "flags": _flags(fit),
    }
    return {n: x for n, x in maps.items() if protocol.dose or n.startswith(_NATIVE)}


def _flags(fit: Fit) -> Int[np.ndarray, " voxel"]:
    is_outside = np.any(list(fit.at_limits.values()), axis=0)
    return OUTSIDE * is_outside + UNEXPLAINED * fit.misfit.is_unexplained


def curves_of(fit: Fit) -> dict[str, Float[np.ndarray, " time"]]:
    """The columns of inputs.csv: both input functions, with their intervals."""
    columns = {"time_s": fit.time_s}
    for name, x in fit.curves.items():
        columns |= {f"{name}_mm": x.mean, f"{name}_mm_low": x.low, f"{name}_mm_high": x.high}
    return columns


def summary_of(
    fit: Fit, protocol: Protocol, table_peak_s: float | None, option_name: Callable[[str], str]
) -> dict[str, Any]:
    """The content of summary.json, with the warnings.

    Args:
        fit: The result.
        protocol: The protocol that it was fitted with.
        table_peak_s: When the measured input function peaks on its own clock, if there is one.
        option_name: Gives the user's name for a setting, such as "effort", for the warnings.
    """
    ktrans = fit.maps["ktrans_per_min"]
    is_measured = protocol.measured_input is not None
    fitted = [name for name in fit.inputs if not is_measured or name.startswith(("peak", "portal"))]
    chain_difference = float(np.median(np.ptp(fit.chain_ktrans, axis=0) / ktrans.mean))
    unmixed = float(np.mean(ktrans.r_hat > POOR_R_HAT))
    shift_s = None if table_peak_s is None else float(fit.inputs["peak_s"].mean - table_peak_s)
    counts = _flag_counts(fit)
    warnings = _flag_warnings(counts, option_name)
    if shift_s is not None and abs(shift_s) > _MAX_SHIFT_S:
        direction = "later" if shift_s > 0 else "earlier"
        warnings.append(
            f"The {option_name('aif')} table was moved {abs(shift_s):.0f} s {direction} to meet "
            "the bolus in the frames. Check that it belongs to this scan."
        )
    if protocol.dose and (chain_difference > _MAX_CHAIN_DIFFERENCE or unmixed > _MAX_UNMIXED):
        warnings.append(
            f"The chains' Ktrans differ by {chain_difference:.0%} in the median voxel, and "
            f"have not mixed in {unmixed:.0%} of the voxels. Raise {option_name('effort')}."
        )
    if protocol.dose and (stuck := np.mean(ktrans.r_hat > _STUCK_R_HAT)) > _MAX_STUCK:
        warnings.append(
            f"The chains ended at different values in {stuck:.0%} of the voxels. Do not trust "
            f"those with an r_hat above {_STUCK_R_HAT}."
        )
    return counts | {
        "frames": len(protocol.time_s),
        "models": dict(zip(MODELS, np.bincount(fit.models, minlength=len(MODELS)).tolist())),
        "chains": len(fit.chain_ktrans),
        "median_r_hat": float(np.median(ktrans.r_hat)),
        "median_ess": float(np.median(ktrans.ess)),
        "median_difference_of_chains": chain_difference,
        "agreement_on_models": fit.agreement,
        "scale": "the measured input function"
        if is_measured
        else f"Parker's washout, for {protocol.dose:g} mmol/kg and a hematocrit of "
        f"{protocol.hematocrit:g}",
        "relaxivity": protocol.relaxivity,
        "input_shift_s": shift_s,
        "inputs": {n: {k: float(x) for k, x in fit.inputs[n]._asdict().items()} for n in fitted},
        "warnings": warnings,
    }


def _flag_counts(fit: Fit) -> dict[str, Any]:
    flags = _flags(fit)
    outside = Counter({end: int(x.sum()) for end, x in fit.at_limits.items() if x.any()})
    return {
        "voxels": len(flags),
        "outside_range": int(np.count_nonzero(flags & OUTSIDE)),
        **outside_counts(outside, lambda name, end: f"{name} at its {end} end"),
        "unexplained": int(np.count_nonzero(flags & UNEXPLAINED)),
        "flagged": int(np.count_nonzero(flags)),
        "noise": fit.noise and float(np.sqrt(np.median(fit.noise.variance))),
        "median_misfit": fit.noise and float(np.median(fit.misfit.ratio)),
    }


def _flag_warnings(counts: dict[str, Any], option_name: Callable[[str], str]) -> list[str]:
    warnings = []
    if counts["noise"] is None:
        warnings.append("The data are too few to measure their noise, so no misfit is flagged.")
    if (fraction := counts["unexplained"] / counts["voxels"]) > _MAX_FLAGGED:
        warnings.append(
            f"The model does not explain {fraction:.0%} of the voxels, where 1% is expected. The "
            f"median misfit is {counts['median_misfit']:.2f} times the noise. Check for motion, "
            f"and check the flip angles, the input function and {option_name('models')}."
        )
    if (fraction := counts["outside_range"] / counts["voxels"]) > _MAX_FLAGGED:
        warnings.append(
            f"{fraction:.0%} of the voxels are at an end of a range, most often "
            f"{next(iter(counts['outside_by_end']))}. Check the dose or the input function, "
            "the relaxivity, the native T1 and the flip angles."
        )
    return warnings


def examples_of(fit: Fit, protocol: Protocol) -> dict[str, tuple[Float[np.ndarray, " frame"], ...]]:
    """For each model in use: the frames' times, and its voxels' mean fitted and measured signal."""
    return {
        name: (
            protocol.time_s,
            *(x[:, has_model].mean(axis=1) for x in (fit.fitted, fit.fitted - fit.residual)),
        )
        for index, name in enumerate(MODELS)
        if (has_model := fit.models == index).any()
    }

"""The report of a tracer-kinetic fit."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from autoprotocol.formats.text import write_all
from autoprotocol.report.html import filled
from autoprotocol.report.legends import ENDINGS, Legend
from autoprotocol.report.overview import percentiles, write_overview
from autoprotocol.report.style import ACCENT, INK, panels, png

_ESTIMATES = (
    Legend("ktrans_per_min", "1/min", "Ktrans; in the liver model, the whole inflow of plasma"),
    Legend("ve", "", "The volume fraction of the extravascular extracellular space"),
    Legend("vp", "", "The volume fraction of plasma; 0 except in the extended Tofts model"),
    Legend("arterial_fraction", "", "The arterial part of the inflow; 1 except in the liver model"),
    Legend("delay_s", "s", "How much later the bolus arrives than in the median voxel"),
    Legend("t1_s", "s", "The native T1"),
    Legend("proton_density", "arbitrary", "The proton density"),
)
_OTHERS = (
    Legend("model", "", "1: Tofts; 2: extended Tofts; 3: dual-input liver"),
    Legend("r_hat", "", "The split R-hat of Ktrans; above 1.2 the chains have not mixed"),
    Legend("ess", "", "The effective sample size of Ktrans"),
    Legend("residual", "arbitrary", "The RMS misfit across the frames, on the images' scale"),
    Legend("misfit", "", "The RMS misfit divided by that expected from noise alone"),
    Legend("flags", "", "1: at an end of a range; 2: not explained by the model; 3: both"),
)


def legends() -> dict[str, Legend]:
    """The unit and description of every map that `dce` writes, by name."""
    uncertainties = (
        Legend(name + ending, unit, f"{words} of {name}")
        for name, unit, _ in _ESTIMATES
        for ending, words in ENDINGS.items()
    )
    return {x.name: x for x in (*_ESTIMATES, *uncertainties, *_OTHERS)}


def write_report(
    folder: Path,
    arrays: Mapping[str, Float[np.ndarray, "*voxel"]],
    summary: dict[str, Any],
    inputs: Mapping[str, Float[np.ndarray, " time"]],
    examples: Mapping[str, tuple[Float[np.ndarray, " frame"], ...]],
    aspect: float,
) -> None:
    """Write overview.png and maps.html.

    Args:
        folder: Where to write them.
        arrays: The maps, by name.
        summary: The content of summary.json.
        inputs: The columns of inputs.csv.
        examples: For each kinetic model, the frames' times in s, and the mean fitted and measured
            signals of its voxels.
        aspect: A voxel's height divided by its width.
    """
    by_name = legends()
    names = (
        [x.name for x in _ESTIMATES]
        + ["ktrans_per_min_sd", "ve_sd", "delay_s_sd"]
        + [x.name for x in _OTHERS]
    )
    shown = {name: arrays[name] for name in names}
    units = {name: by_name[name].unit for name in names}
    write_overview(folder / "overview.png", shown, units, aspect)
    page = filled(
        "kinetics.html",
        summary=summary,
        legends=by_name,
        percentiles={x.name: percentiles(arrays[x.name]) for x in _ESTIMATES},
        overview=base64.b64encode((folder / "overview.png").read_bytes()).decode("ascii"),
        input_figure=_input_figure(inputs),
        signal_figure=_signal_figure(examples),
    )
    write_all(folder, {"maps.html": page})


def _input_figure(inputs: Mapping[str, Float[np.ndarray, " time"]]) -> str:
    """Both input functions with their 95% intervals, as a base64 PNG."""
    with panels(1, 1, 7, 2.8) as (figure, axes):
        ax = axes[0, 0]
        time_s = inputs["time_s"]
        for name, colour in (("arterial", ACCENT), ("portal", INK)):
            low = inputs[f"{name}_mm_low"]
            high = inputs[f"{name}_mm_high"]
            ax.fill_between(time_s, low, high, color=colour, alpha=0.25, lw=0)
            ax.plot(time_s, inputs[f"{name}_mm"], color=colour, lw=1.2, label=name.capitalize())
        ax.set(xlabel="Time (s)", ylabel="Plasma concentration (mM)")
        ax.legend()
        return png(figure)


def _signal_figure(examples: Mapping[str, tuple[Float[np.ndarray, " frame"], ...]]) -> str:
    """Each model's mean measured and fitted signal, as a base64 PNG."""
    with panels(1, len(examples), 2.9, 2.6) as (figure, axes):
        for ax, (name, (time_s, fitted, measured)) in zip(axes[0], examples.items()):
            ax.plot(time_s, fitted, color=ACCENT, lw=1, label="Fitted")
            ax.plot(time_s, measured, "o", ms=2, color=INK, label="Measured")
            ax.set(title=name, xlabel="Time (s)")
        axes[0, 0].set_ylabel("Mean signal")
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return png(figure)

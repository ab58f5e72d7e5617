"""The report of a reconstruction."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from autoprotocol.estimators.mapping import Mapped
from autoprotocol.formats.text import write_all
from autoprotocol.forward.batches import Arrays
from autoprotocol.report.html import filled
from autoprotocol.report.legends import legend
from autoprotocol.report.overview import percentiles, write_overview
from autoprotocol.report.style import ACCENT, INK, panels, png

_SAMPLE = 4096
_SHOWN = {"A good fit": 0.05, "The median fit": 0.5, "A poor fit": 0.99}


def write_report(
    folder: Path,
    mapped: Mapped,
    arrays: Arrays,
    summary: dict[str, Any],
    regions: list[dict[str, Any]],
) -> None:
    """overview.png and maps.html."""
    model, scan = mapped.likelihood.model, mapped.scan
    legends = {name: legend(name, model) for name in arrays}
    units = {name: x.unit for name, x in legends.items()} | {"residual": "misfit / noise"}
    write_overview(folder / "overview.png", arrays, units, scan.series.aspect)

    places = scan.sample(_SAMPLE)
    voxels, _ = scan.take(places)
    found = mapped.maps | mapped.rest
    values = {name: found[name][scan.chosen[places]] for name in model.varying}
    fitted, _ = mapped.likelihood.fitted(values, voxels)
    misfits = (voxels.signals - fitted) / voxels.noise[:, None]
    page = filled(
        "maps.html",
        model=model,
        summary=summary,
        regions=regions,
        legends=legends,
        percentiles={name: percentiles(x) for name, x in arrays.items() if name != "flags"},
        overview=base64.b64encode((folder / "overview.png").read_bytes()).decode("ascii"),
        misfit_figure=_misfit_figure(misfits, mapped.simulated_misfit),
        signal_figure=_signal_figure(voxels.signals, fitted, misfits),
    )
    write_all(folder, {"maps.html": page})


def _misfit_figure(misfits: np.ndarray, simulated: np.ndarray) -> str:
    own, limit = np.sqrt((misfits**2).mean(axis=1)), np.percentile(simulated, 99)
    bins = np.linspace(0, 1.2 * max(limit, np.percentile(own, 98)), 50)
    with panels(1, 2, 4.3, 2.7) as (figure, axes):
        left, right = axes[0]
        for values, colour, label in ((own, INK, "This scan"), (simulated, ACCENT, "Simulated")):
            shares = np.histogram(np.minimum(values, bins[-1]), bins)[0] / len(values)
            left.stairs(100 * shares, bins, color=colour, label=label)
        left.axvline(limit, color="0.4", ls=":", label="Flagged beyond")
        left.set(xlabel="RMS misfit, over this scan's noise", ylabel="Voxels (%)")
        left.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
        low, middle, high = np.percentile(misfits, [16, 50, 84], axis=0)
        images = 1 + np.arange(len(middle))
        right.axhline(0, color="0.7", lw=0.8)
        right.errorbar(
            images, middle, (middle - low, high - middle), fmt="o", ms=3, color=INK, lw=1
        )
        right.set(xlabel="Image", ylabel="Measured − fitted, over the noise")
        right.locator_params("x", integer=True)
        return png(figure)


def _signal_figure(signals: np.ndarray, fitted: np.ndarray, misfits: np.ndarray) -> str:
    order, images = np.argsort((misfits**2).sum(axis=1)), 1 + np.arange(signals.shape[1])
    with panels(1, len(_SHOWN), 2.9, 2.6) as (figure, axes):
        for ax, (title, rank) in zip(axes[0], _SHOWN.items()):
            voxel = order[int(rank * len(order))]
            ax.plot(images, fitted[voxel], color=ACCENT, lw=1, label="Fitted")
            ax.plot(images, signals[voxel], "o", ms=3, color=INK, label="Measured")
            ax.set(title=f"{title} (percentile {100 * rank:.0f})", xlabel="Image")
            ax.locator_params("x", integer=True)
        axes[0, 0].set_ylabel("Signal / M0")
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return png(figure)

"""The report of a reconstruction."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from autoprotocol.estimators.mapping import Mapped
from autoprotocol.formats.text import write_all
from autoprotocol.forward.batches import Arrays
from autoprotocol.report.html import filled
from autoprotocol.report.legends import legend
from autoprotocol.report.overview import percentiles, write_overview
from autoprotocol.report.style import ACCENT, INK, panels, png

_SAMPLED_VOXELS = 4096
_EXAMPLE_QUANTILES = {"A good fit": 0.05, "The median fit": 0.5, "A poor fit": 0.99}


def write_report(
    folder: Path,
    mapped: Mapped,
    arrays: Arrays,
    summary: dict[str, Any],
    regions: list[dict[str, Any]],
) -> None:
    """Write overview.png and maps.html.

    Args:
        folder: Where to write them.
        mapped: The reconstruction, from which a sample of voxels is simulated again.
        arrays: The maps to show, by name, in the scan's shape.
        summary: The content of summary.json.
        regions: The rows of regions.csv, if there is one.
    """
    model = mapped.likelihood.model
    scan = mapped.scan
    legends = {name: legend(name, model) for name in arrays}
    units = {name: x.unit for name, x in legends.items()} | {"residual": "misfit / noise"}
    write_overview(folder / "overview.png", arrays, units, scan.series.aspect)

    indices = scan.sample(_SAMPLED_VOXELS)
    voxels, _ = scan.take(indices)
    estimates = mapped.maps | mapped.rest
    values = {name: estimates[name][scan.chosen[indices]] for name in model.varying}
    fitted, _ = mapped.likelihood.fitted(values, voxels)
    residuals = (voxels.signals - fitted) / voxels.noise[:, None]
    page = filled(
        "maps.html",
        model=model,
        summary=summary,
        regions=regions,
        legends=legends,
        percentiles={name: percentiles(x) for name, x in arrays.items() if name != "flags"},
        overview=base64.b64encode((folder / "overview.png").read_bytes()).decode("ascii"),
        misfit_figure=_residual_figure(residuals, mapped.simulated_misfit),
        signal_figure=_signal_figure(voxels.signals, fitted, residuals),
    )
    write_all(folder, {"maps.html": page})


def _residual_figure(
    residuals: Float[np.ndarray, "voxel image"], simulated_rms: Float[np.ndarray, " tissue"]
) -> str:
    """The distribution of RMS residuals, and each image's residual, in units of the noise."""
    rms = np.sqrt((residuals**2).mean(axis=1))
    threshold = np.percentile(simulated_rms, 99)
    bins = np.linspace(0, 1.2 * max(threshold, np.percentile(rms, 98)), 50)
    with panels(1, 2, 4.3, 2.7) as (figure, axes):
        left, right = axes[0]
        for values, colour, label in (
            (rms, INK, "This scan"),
            (simulated_rms, ACCENT, "Simulated"),
        ):
            fractions = np.histogram(np.minimum(values, bins[-1]), bins)[0] / len(values)
            left.stairs(100 * fractions, bins, color=colour, label=label)
        left.axvline(threshold, color="0.4", ls=":", label="Flag threshold")
        left.set(xlabel="RMS residual / this scan's noise", ylabel="Voxels (%)")
        left.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)
        low, middle, high = np.percentile(residuals, [16, 50, 84], axis=0)
        images = 1 + np.arange(len(middle))
        right.axhline(0, color="0.7", lw=0.8)
        right.errorbar(
            images, middle, (middle - low, high - middle), fmt="o", ms=3, color=INK, lw=1
        )
        right.set(xlabel="Image", ylabel="(Measured − fitted) / noise")
        right.locator_params("x", integer=True)
        return png(figure)


def _signal_figure(
    signals: Float[np.ndarray, "voxel image"],
    fitted: Float[np.ndarray, "voxel image"],
    residuals: Float[np.ndarray, "voxel image"],
) -> str:
    """The measured and fitted signals of a good, a median and a poor fit."""
    order = np.argsort((residuals**2).sum(axis=1))
    images = 1 + np.arange(signals.shape[1])
    with panels(1, len(_EXAMPLE_QUANTILES), 2.9, 2.6) as (figure, axes):
        for ax, (title, quantile) in zip(axes[0], _EXAMPLE_QUANTILES.items()):
            voxel = order[int(quantile * len(order))]
            ax.plot(images, fitted[voxel], color=ACCENT, lw=1, label="Fitted")
            ax.plot(images, signals[voxel], "o", ms=3, color=INK, label="Measured")
            ax.set(title=f"{title} (percentile {100 * quantile:.0f})", xlabel="Image")
            ax.locator_params("x", integer=True)
        axes[0, 0].set_ylabel("Signal / M0")
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return png(figure)

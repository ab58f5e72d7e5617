"""One picture of several maps."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from autoprotocol.report.style import panels

_KINDS = {  # the first value of a discrete map, and each value's name and colour
    "flags": (0, {"none": "#ffffff", "range": "#1f5fa8", "misfit": "#e69f00", "both": "#000000"}),
    "model": (1, {"Tofts": "#ffffff", "extended": "#e69f00", "liver": "#1f5fa8"}),
}


def write_overview(
    path: Path, maps: Mapping[str, np.ndarray], units: Mapping[str, str], aspect: float = 1.0
) -> None:
    """Of a volume it shows the slice with the most mapped voxels. `aspect` is a voxel's."""
    planes = {name: _as_slices(values) for name, values in maps.items()}
    counts = np.isfinite(next(iter(planes.values()))).sum(axis=(0, 1))
    shown, columns = int(counts.argmax()), min(len(maps), 4)
    with panels(math.ceil(len(maps) / columns), columns, 3.2, 2.7) as (figure, axes):
        for ax in axes.flat:
            ax.set_axis_off()
        for ax, (name, values) in zip(axes.flat, planes.items()):
            _draw(ax, name, values[..., shown], units[name], aspect)
        where = f" Slice {shown + 1} of {len(counts)}." if len(counts) > 1 else ""
        figure.supxlabel(f"Grey: not mapped.{where}", fontsize=9)
        figure.savefig(path, bbox_inches="tight")


def percentiles(values: np.ndarray) -> list[float]:
    """The median, 5th and 95th, of up to about a million evenly spaced values."""
    values = values.ravel("K")
    values = values[np.isfinite(values)]
    values = values[:: values.size // 2**20 | 1]
    return np.percentile(values, [50, 5, 95]).tolist() if values.size else [np.nan] * 3


def _draw(ax: Axes, name: str, plane: np.ndarray, unit: str, aspect: float) -> None:
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 1)
    colours = colormaps["viridis"]
    if first_and_kinds := _KINDS.get(name):
        first, kinds = first_and_kinds
        colours, low, high = (
            ListedColormap(list(kinds.values())),
            first - 0.5,
            first + len(kinds) - 0.5,
        )
    elif name.endswith(("_sd", "residual", "noise")):
        colours, low = colormaps["magma"], 0
    image = ax.imshow(
        plane,
        cmap=colours.with_extremes(bad="0.85"),
        vmin=low,
        vmax=high,
        interpolation="nearest",
        aspect=aspect if max(plane.shape) <= 8 * min(plane.shape) else "auto",
    )
    ax.set_title(name)
    bar = ax.figure.colorbar(image, label=unit)
    if first_and_kinds:
        bar.set_ticks(range(first, first + len(kinds)), labels=list(kinds))


def _as_slices(values: np.ndarray) -> np.ndarray:
    values = np.atleast_2d(values.squeeze())
    return values.reshape(*values.shape[:2], -1)

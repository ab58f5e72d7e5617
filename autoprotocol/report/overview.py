"""One figure with a panel for each map."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float, Real
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from autoprotocol.report.style import panels

_CATEGORIES = {  # for each discrete map: its first value, and each value's label and colour
    "flags": (0, {"none": "#ffffff", "range": "#1f5fa8", "misfit": "#e69f00", "both": "#000000"}),
    "model": (1, {"Tofts": "#ffffff", "extended": "#e69f00", "liver": "#1f5fa8"}),
}


def write_overview(
    path: Path,
    maps: Mapping[str, Real[np.ndarray, "*voxel"]],
    units: Mapping[str, str],
    aspect: float = 1.0,
) -> None:
    """Draw the maps side by side. For a volume, draw the slice with the most mapped voxels.

    Args:
        path: The image file to write.
        maps: Arrays of one shape, by name. Unmapped voxels are NaN.
        units: The label of each map's colour bar.
        aspect: A voxel's height divided by its width.
    """
    planes = {name: _as_slices(values) for name, values in maps.items()}
    counts = np.isfinite(next(iter(planes.values()))).sum(axis=(0, 1))
    shown = int(counts.argmax())
    columns = min(len(maps), 4)
    with panels(math.ceil(len(maps) / columns), columns, 3.2, 2.7) as (figure, axes):
        for ax in axes.flat:
            ax.set_axis_off()
        for ax, (name, values) in zip(axes.flat, planes.items()):
            _draw(ax, name, values[..., shown], units[name], aspect)
        where = f" Slice {shown + 1} of {len(counts)}." if len(counts) > 1 else ""
        figure.supxlabel(f"Grey: not mapped.{where}", fontsize=9)
        figure.savefig(path, bbox_inches="tight")


def percentiles(values: Real[np.ndarray, "*voxel"]) -> list[float]:
    """The 50th, 5th and 95th percentiles of the finite values, subsampled to about a million."""
    values = values.ravel("K")
    values = values[np.isfinite(values)]
    values = values[:: values.size // 2**20 | 1]
    return np.percentile(values, [50, 5, 95]).tolist() if values.size else [np.nan] * 3


def _draw(
    ax: Axes, name: str, plane: Float[np.ndarray, "row column"], unit: str, aspect: float
) -> None:
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 1)
    colours = colormaps["viridis"]
    first, categories = _CATEGORIES.get(name, (0, {}))
    if categories:
        colours = ListedColormap(list(categories.values()))
        low = first - 0.5
        high = low + len(categories)
    elif name.endswith(("_sd", "residual", "noise")):
        colours = colormaps["magma"]
        low = 0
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
    if categories:
        bar.set_ticks(range(first, first + len(categories)), labels=list(categories))


def _as_slices(values: Real[np.ndarray, "*voxel"]) -> Real[np.ndarray, "row column slice"]:
    values = np.atleast_2d(values.squeeze())
    return values.reshape(*values.shape[:2], -1)

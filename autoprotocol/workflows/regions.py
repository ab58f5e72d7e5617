"""Means and standard deviations of maps within labelled regions."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

from autoprotocol.errors import InputError
from autoprotocol.images import Series, Volume
from autoprotocol.report.legends import Legend

_MAX_REGIONS = 10_000
_MANY_FLAGGED = 0.1
_NAMED_REGIONS = 5


def labels_of(volume: Volume, series: Series) -> Int[np.ndarray, " voxel"]:
    """Each voxel's region, numbered from 1, or 0 outside all regions.

    Args:
        volume: The label image, which is resampled if it lies on another grid.
        series: Gives the voxels.
    """
    labels = np.nan_to_num(series.flatten(volume, is_discrete=True).astype(float), posinf=-1)
    rounded = np.round(labels)
    regions = np.unique(rounded[rounded != 0])
    if not (
        0 < len(regions) <= _MAX_REGIONS
        and regions[0] > 0
        and np.allclose(labels, rounded, 0, 0.01)
    ):
        raise InputError(
            f"{volume.name}: give up to {_MAX_REGIONS:,} regions as whole numbers above 0, "
            "with 0 elsewhere."
        )
    return rounded.astype(int)


def region_table(
    labels: Int[np.ndarray, " voxel"],
    maps: Mapping[Legend, Float[np.ndarray, " voxel"]],
    flags: Int[np.ndarray, " voxel"],
) -> list[dict[str, Any]]:
    """The statistics of each map in each region, from all voxels with a value, flagged or not.

    Returns:
        One row for each region and map, with the keys region, map, unit, mean, sd, voxels (their
        count), flagged (their count) and unflagged_mean.
    """
    rows = []
    for region, (voxels,) in ndimage.value_indices(labels, ignore_value=0).items():
        for legend, values in maps.items():
            valid = voxels[np.isfinite(values[voxels])]
            samples = values[valid].astype(float) if valid.size else np.array([np.nan])
            row = {"region": int(region), "map": legend.name, "unit": legend.unit}
            row |= {"mean": float(samples.mean()), "sd": float(samples.std())}
            unflagged = values[valid[flags[valid] == 0]].astype(float)
            row |= {"voxels": valid.size, "flagged": valid.size - unflagged.size}
            row["unflagged_mean"] = float(unflagged.mean()) if unflagged.size else np.nan
            rows.append(row)
    return rows


def flag_warnings(rows: list[dict[str, Any]]) -> list[str]:
    """Name the regions whose means rest on many flagged voxels. `rows` are `region_table`'s."""
    shares = {
        row["region"]: row["flagged"] / row["voxels"]
        for row in rows
        if row["flagged"] > _MANY_FLAGGED * row["voxels"]
    }
    if not shares:
        return []
    worst = sorted(shares, key=lambda region: -shares[region])[:_NAMED_REGIONS]
    named = ", ".join(f"{shares[region]:.0%} of region {region}" for region in worst)
    if more := len(shares) - len(worst):
        named += f", and over {_MANY_FLAGGED:.0%} of {more} more"
    return [
        f"The regions' means include flagged voxels: {named}. Compare mean with unflagged_mean."
    ]


def write_regions(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write the rows of `region_table` as CSV."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])


def _cell(value: object) -> object:
    """Format a value, and escape a name such as -NH2, which a spreadsheet takes for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value

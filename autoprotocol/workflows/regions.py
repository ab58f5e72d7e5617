"""Means and spreads of maps over labelled regions."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from autoprotocol.errors import InputError
from autoprotocol.images import Series, Volume
from autoprotocol.report.legends import Legend

_MAX_REGIONS = 10_000


def labels_of(volume: Volume, series: Series) -> np.ndarray:
    labels = np.nan_to_num(series.flatten(volume, is_discrete=True).astype(float), posinf=-1)
    whole = np.round(labels)
    found = np.unique(whole[whole != 0])
    if not (
        0 < len(found) <= _MAX_REGIONS and found[0] > 0 and np.allclose(labels, whole, 0, 0.01)
    ):
        raise InputError(
            f"{volume.name}: give up to {_MAX_REGIONS:,} regions as whole numbers above 0, "
            "with 0 elsewhere."
        )
    return whole.astype(int)


def region_table(
    labels: np.ndarray, maps: Mapping[Legend, np.ndarray], flags: np.ndarray
) -> list[dict[str, Any]]:
    """A row for each region and map, over the voxels that have a value, flagged or not."""
    rows = []
    for region, (voxels,) in ndimage.value_indices(labels, ignore_value=0).items():
        for legend, values in maps.items():
            own = voxels[np.isfinite(values[voxels])]
            found = values[own].astype(float) if own.size else np.array([np.nan])
            row = {"region": int(region), "map": legend.name, "unit": legend.unit}
            row |= {"mean": float(found.mean()), "sd": float(found.std())}
            rows.append(row | {"voxels": own.size, "flagged": int(np.count_nonzero(flags[own]))})
    return rows


def write_regions(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])


def _cell(value: Any) -> Any:
    """A spreadsheet would take a name such as -NH2 for a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value

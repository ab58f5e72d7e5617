"""Means and spreads of maps over labelled regions."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from autoprotocol.errors import InputError
from autoprotocol.images import Series, Volume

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
    labels: np.ndarray, maps: Mapping[str, np.ndarray], flags: np.ndarray
) -> list[dict[str, Any]]:
    """The mean and standard deviation over each region's mapped voxels, flagged or not."""
    inside = labels > 0
    regions, index = np.unique(labels[inside], return_inverse=True)
    columns = {
        "region": regions,
        "voxels": np.bincount(index, np.isfinite(flags[inside])).astype(int),
        "flagged": np.bincount(index, flags[inside] > 0).astype(int),
    }
    for name, values in maps.items():
        own = np.where(np.isfinite(values[inside]), index, -1)
        for kind, measure in (("mean", ndimage.mean), ("sd", ndimage.standard_deviation)):
            with np.errstate(invalid="ignore", divide="ignore"):  # an empty region gives NaN
                found = measure(np.nan_to_num(values[inside]), own + 1, 1 + np.arange(len(regions)))
            columns[f"{kind} {name}"] = np.where(
                np.isin(np.arange(len(regions)), own), found, np.nan
            )
    return [dict(zip(columns, row)) for row in zip(*(x.tolist() for x in columns.values()))]


def write_regions(path: Path, rows: list[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        table = ([f"{x:.6g}" if isinstance(x, float) else x for x in row.values()] for row in rows)
        csv.writer(file).writerows([list(rows[0]), *table])

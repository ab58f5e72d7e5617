"""A folder of maps: NIfTI files, each with a JSON sidecar."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from jaxtyping import Float, Shaped
from scipy.io import savemat

from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text, write_all
from autoprotocol.formats.volumes import read_volume
from autoprotocol.images.geometry import ROWS_FIRST
from autoprotocol.runtime.devices import in_parallel

REST = ("other_values.nii", "other_values.json")
"""The files of the values that, with the maps, simulate a voxel again: nuisances and M0.

They are seldom read, so they are not compressed.
"""


def files_of(names: Iterable[str]) -> list[str]:
    """The names of the files that `write_maps` writes for these maps."""
    return [name + suffix for name in names for suffix in (".nii.gz", ".json")]


def write_maps(
    folder: Path,
    maps: Mapping[str, Shaped[np.ndarray, "*voxel"]],
    sidecars: Mapping[str, object],
    like: nibabel.Nifti1Header | None,
) -> None:
    """Write each map with its sidecar, and with the geometry of `like` as in `write_map`."""
    list(in_parallel(lambda name: write_map(folder / f"{name}.nii.gz", maps[name], like), maps))
    write_all(folder, {f"{name}.json": sidecars[name] for name in maps})


def write_rest(
    folder: Path,
    rest: Mapping[str, Float[np.ndarray, "*voxel"]],
    sidecar: dict[str, Any],
    like: nibabel.Nifti1Header | None,
) -> None:
    """Write the `REST` files: one volume for each value, and a sidecar that names them."""
    volumes = [x.reshape(*x.shape, *[1] * (3 - x.ndim)).T for x in rest.values()]
    write_map(folder / REST[0], np.stack(volumes).T, like)
    grid = {"Shape": next(iter(rest.values())).shape, "HasGeometry": like is not None}
    write_all(folder, {REST[1]: {"Volumes": list(rest)} | sidecar | grid})


def read_values(
    folder: Path,
) -> tuple[dict[str, Float[np.ndarray, "*voxel"]], nibabel.Nifti1Header | None, dict[str, Any]]:
    """Read all that simulates the voxels of a reconstruction again.

    Returns:
        The estimates and the `REST` values by name, the header with their geometry if they have
        one, and the sidecar of the `REST` values.
    """
    if not (folder / REST[1]).is_file():
        raise InputError(f"{folder}: it has no {REST[1]}. Give the folder that reconstruct wrote.")
    try:
        sidecar = json.loads(read_text(folder / REST[1]))
        rest = read_volume(folder / REST[0])
        volumes = np.moveaxis(rest.data, -1, 0).reshape(-1, *sidecar["Shape"])
        values = dict(zip(sidecar["Volumes"], volumes, strict=True))
        values |= {
            n: read_volume(folder / f"{n}.nii.gz").data.reshape(sidecar["Shape"])
            for n in sidecar["Estimates"]
        }
    except InputError:
        raise
    except ValueError, KeyError, TypeError:
        raise InputError(
            f"{folder}: its files do not belong together. Reconstruct again."
        ) from None
    return values, rest.header if sidecar.get("HasGeometry") else None, sidecar


def write_map(
    path: Path, values: Shaped[np.ndarray, "..."], like: nibabel.Nifti1Header | None
) -> None:
    """Write a NIfTI file with the geometry of `like`.

    Without one, voxel (i, j) is the array's row i and column j. The affine is then the identity,
    which readers here know as a placeholder and never match with a scanner's.
    """
    if like is None:
        kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
        kind(values, np.eye(4)).to_filename(path)
        return
    image = nibabel.Nifti1Image(values, None)
    image.set_qform(like.get_qform(), int(like["qform_code"]))
    image.set_sform(like.get_sform(), int(like["sform_code"]))
    image.header.set_xyzt_units(like.get_xyzt_units()[0])
    if like["descrip"].item() == ROWS_FIRST:
        image.header["descrip"] = ROWS_FIRST
    image.to_filename(path)


def write_mat(
    path: Path, maps: Mapping[str, Shaped[np.ndarray, "*voxel"]], units: Mapping[str, str]
) -> None:
    """Write all maps into one MATLAB file.

    MATLAB's names have only letters, digits and underscores, so the variable `names` lists each
    map's variable, its real name and its unit.
    """
    keys: dict[str, str] = {}
    for index, name in enumerate(maps):
        key = re.sub(r"\W", "_", name, flags=re.ASCII)
        is_free = key[0].isalpha() and len(key) < 64 and key not in keys.values()
        keys[name] = key if is_free else f"map{index + 1}_{key[-50:]}"
    table = np.array([[keys[name], name, units[name]] for name in maps], object)
    savemat(
        path, {keys[name]: x for name, x in maps.items()} | {"names": table}, do_compression=True
    )

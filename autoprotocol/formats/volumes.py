"""Images and maps in MATLAB, NumPy and NIfTI files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from pymatreader import read_mat

from autoprotocol.errors import InputError
from autoprotocol.images import Volume

_NUMERIC = "biufc"


def read_volume(source: str | os.PathLike[str]) -> Volume:
    """`FILE.mat:NAME` picks one of several arrays. Complex values become magnitudes."""
    name = os.fspath(source)
    picked = re.fullmatch(r"(.*\.mat):([\w.]+)", name, re.IGNORECASE)
    path, variable = (Path(picked[1]), picked[2]) if picked else (Path(name), None)
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if suffix not in ("mat", "npy", "nii"):
        raise InputError(
            f"{path}: cannot read this kind of file. Give .mat, .npy, .nii or .nii.gz."
        )
    header, arrays = None, {}
    try:
        if suffix == "nii":
            image = nibabel.load(path, mmap=False)
            assert isinstance(image, nibabel.Nifti1Image)
            header, arrays = image.header, {"": _nifti_data(image)}
        elif suffix == "npy":
            arrays = {"": np.load(path, allow_pickle=False)}
        else:
            arrays = dict(_mat_arrays(read_mat(path)))
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"{path}: not a readable .{suffix} file ({error}). Save it again."
        ) from None
    if variable is None and len(arrays) == 1:
        (variable,) = arrays
    if variable not in arrays:
        raise InputError(
            f"{path}: its arrays are: {', '.join(arrays) or 'none'}. Pick one as {path.name}:NAME."
        )
    return as_volume(name, arrays[variable], header)


def as_volume(name: str, data: Any, header: nibabel.Nifti1Header | None = None) -> Volume:
    data = np.atleast_1d(data)
    if data.dtype.kind not in _NUMERIC or data.size == 0:
        raise InputError(f"{name}: it holds no array of numbers. Check that it is the right file.")
    return Volume(name, np.abs(data) if data.dtype.kind == "c" else data, header)


def write_map(path: Path, values: np.ndarray, like: nibabel.Nifti1Header | None) -> None:
    """With the geometry of `like`. Without one, voxel (i, j) is the array's row i and column j."""
    if like is None:
        kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
        kind(values, np.eye(4)).to_filename(path)
        return
    image = nibabel.Nifti1Image(values, None)
    image.set_qform(like.get_qform(), int(like["qform_code"]))
    image.set_sform(like.get_sform(), int(like["sform_code"]))
    image.header.set_xyzt_units(like.get_xyzt_units()[0])
    image.to_filename(path)


def _nifti_data(image: nibabel.Nifti1Image) -> np.ndarray:
    if image.get_data_dtype().kind == "c":
        return np.asarray(image.dataobj)
    return image.get_fdata(dtype=np.float32)


def _mat_arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _mat_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC and value.size > 1:
            yield prefix + name, value

"""Images and maps, from whichever kind of file holds them."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from pymatreader import read_mat

from autoprotocol.errors import InputError
from autoprotocol.formats import bruker_images, dicom
from autoprotocol.formats.text import read_text
from autoprotocol.images import Played, Volume, check_count

_NUMERIC = "biufc"


def read_volume(source: str | os.PathLike[str]) -> Volume:
    """`FILE.mat:NAME` picks one of several arrays. Complex values become magnitudes."""
    name = os.fspath(source)
    picked = re.fullmatch(r"(.*\.mat):([\w.]+)", name, re.IGNORECASE)
    path, variable = (Path(picked[1]), picked[2]) if picked else (Path(name), None)
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    check_count(path, path.stat().st_size // 8)
    if frames := bruker_images.find(path):
        with _reading(frames, "Bruker image"):
            volume = bruker_images.read(frames)
    elif path.is_dir() or suffix not in ("mat", "npy", "nii"):
        with _reading(path, "DICOM series"):
            volume = dicom.read(path)
    else:
        with _reading(path, f".{suffix} file"):
            if suffix == "nii":
                volume = _nifti(path)
            else:
                volume = Volume(name, _npy(path) if suffix == "npy" else _mat(path, variable))
    return volume._replace(name=name, data=as_volume(name, volume.data).data)


def as_volume(name: str, data: Any) -> Volume:
    data = np.atleast_1d(data)
    if data.dtype.kind not in _NUMERIC or data.size == 0:
        raise InputError(f"{name}: it holds no array of numbers. Check that it is the right file.")
    return Volume(name, np.abs(data) if data.dtype.kind == "c" else data)


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"{path}: not a readable {kind} ({error}). Save it again.") from None


def _nifti(path: Path) -> Volume:
    """A BIDS sidecar, as converters write it, gives the frequency."""
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    check_count(path, math.prod(image.shape))
    stored: Any = image.dataobj
    # Integers stay so until a part is mapped, which saves time and memory.
    is_plain = stored.dtype.kind == "c" or (stored.slope, stored.inter) == (1, 0)
    data = np.asarray(stored) if is_plain else image.get_fdata(dtype=np.float32)
    sidecar, played = path.with_name(re.sub(r"(?i)nii(\.gz)?$", "json", path.name)), Played()
    if sidecar.is_file():
        with _reading(sidecar, "JSON sidecar"):
            frequency = json.loads(read_text(sidecar, 10**7)).get("ImagingFrequency")
            played = Played(float(frequency) if frequency else None)
    return Volume(str(path), data, image.header, played)


def _npy(path: Path) -> np.ndarray:
    check_count(path, np.load(path, mmap_mode="r", allow_pickle=False).size)
    return np.load(path, allow_pickle=False)


def _mat(path: Path, variable: str | None) -> np.ndarray:
    arrays = dict(_mat_arrays(read_mat(path)))
    if variable is None and len(arrays) == 1:
        (variable,) = arrays
    if variable is None or variable not in arrays:
        raise InputError(
            f"{path}: its arrays are: {', '.join(arrays) or 'none'}. Pick one as {path.name}:NAME."
        )
    return arrays[variable]


def _mat_arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _mat_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC and value.size > 1:
            yield prefix + name, value

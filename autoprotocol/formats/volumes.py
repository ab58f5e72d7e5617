"""Images and maps, from whichever kind of file holds them."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from numpy.typing import ArrayLike

from autoprotocol.errors import InputError
from autoprotocol.formats import bruker_images, dicom, matlab
from autoprotocol.formats.text import read_text
from autoprotocol.images import Played, Volume
from autoprotocol.images.reading import reading
from autoprotocol.images.sizes import MAX_DEFLATE_RATIO, check_array, npy_header


class Source(NamedTuple):
    """A file or folder, and the part of it that the user picked."""

    path: Path
    variable: str | None = None
    echo: int | None = None


def parse_source(source: str | os.PathLike[str]) -> Source:
    """Split `FILE.mat:NAME` or `SCAN:echo2` into the path and the choice."""
    text = os.fspath(source)
    if picked := re.fullmatch(r"(.*\.mat):([\w.]+)", text, re.IGNORECASE):
        return Source(Path(picked[1]), variable=picked[2])
    if (picked := re.fullmatch(r"(.+):echo(\d{1,9})", text)) and not Path(text).exists():
        return Source(Path(picked[1]), echo=int(picked[2]))
    return Source(Path(text))


def read_volume(source: str | os.PathLike[str]) -> Volume:
    """Read a DICOM or Bruker scan, or a NIfTI, NumPy or MATLAB file.

    Args:
        source: The path. `FILE.mat:NAME` picks one of several arrays, and `SCAN:echo2` one of
            several echoes.

    Returns:
        The values, with complex ones as magnitudes, and the geometry if the format has one.
    """
    name = os.fspath(source)
    path, variable, echo = parse_source(source)
    suffix = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if bruker_images.find(path):
        kind = "Bruker image"
        volume = bruker_images.read(path, echo)
    elif path.is_dir() or suffix not in ("mat", "npy", "nii"):
        kind = "DICOM series"
        with reading(path, kind):
            volume = dicom.read(path, echo)
    elif echo is not None:
        raise InputError(f"{path}: only DICOM and Bruker scans have echoes. Leave out :echo{echo}.")
    else:
        kind = f".{suffix} file"
        with reading(path, kind):
            if suffix == "nii":
                volume = _nifti(path)
            else:
                volume = Volume(
                    name, _npy(path) if suffix == "npy" else matlab.read(path, variable)
                )
    with reading(path, kind):
        return volume._replace(name=name, data=as_volume(name, volume.data).data)


def as_volume(name: str, data: ArrayLike) -> Volume:
    """Wrap an array that messages call `name`. Complex values become magnitudes."""
    array = np.atleast_1d(data)
    if array.dtype.kind not in "biufc" or array.size == 0:
        raise InputError(f"{name}: it holds no array of numbers. Check that it is the right file.")
    return Volume(name, np.abs(array) if array.dtype.kind == "c" else array)


def _nifti(path: Path) -> Volume:
    """A BIDS sidecar, as converters write it, gives the frequency."""
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    stored = image.dataobj
    assert isinstance(stored, ArrayProxy)
    # Integers stay so until a part is mapped, which saves time and memory.
    is_plain = stored.dtype.kind == "c" or (stored.slope, stored.inter) == (1, 0)
    is_compressed = path.suffix.lower() == ".gz"
    itemsize = stored.dtype.itemsize
    check_array(
        path,
        image.shape,
        itemsize,
        max_ratio=MAX_DEFLATE_RATIO if is_compressed else 1,
        working_itemsize=max(itemsize if is_compressed else 0, 0 if is_plain else 4),
    )
    if is_plain:
        data = np.asarray(stored)
    else:
        data = stored.get_unscaled().astype(np.float32, copy=False)
        data *= stored.slope
        data += stored.inter
    sidecar = path.with_name(re.sub(r"(?i)nii(\.gz)?$", "json", path.name))
    played = Played()
    if sidecar.is_file():
        with reading(sidecar, "JSON sidecar"):
            frequency = json.loads(read_text(sidecar, 10**7)).get("ImagingFrequency")
            played = Played(dicom.frequency_mhz(frequency))
    return Volume(str(path), data, image.header, played)


def _npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        check_array(path, *npy_header(file), max_ratio=1)
    return np.load(path, allow_pickle=False)

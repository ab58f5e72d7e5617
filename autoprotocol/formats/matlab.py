"""One array from a MATLAB file, read without the file's other variables."""

import math
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from jaxtyping import Shaped
from pymatreader import read_mat
from scipy.io.matlab import matfile_version

from autoprotocol.errors import InputError
from autoprotocol.images.sizes import MAX_DEFLATE_RATIO, check_array

_Loaders = Iterator[tuple[str, Callable[[], np.ndarray]]]

_COMPRESSED = 15  # the codes of version 5, for a data type and for classes of array
_CELL_OR_STRUCT = (1, 2)
_NUMERIC_CLASSES = range(6, 16)
_SMALL_BYTES = 2**26


class _Variable(NamedTuple):
    name: str
    shape: tuple[int, ...]
    size: int
    """In bytes, when uncompressed."""
    is_numeric: bool


def read(path: Path, name: str | None) -> Shaped[np.ndarray, "..."]:
    """Read the array called `name`, such as `scan.images`, or else the file's only array.

    Axes of length 1 are dropped. Scalars and text do not count as arrays.
    """
    version, _ = matfile_version(path, appendmat=False)
    if version == 2:
        with h5py.File(path, "r") as file:
            return _pick(path, _hdf5_arrays(path, file), name)
    if version == 1:
        return _pick(path, _version_5_arrays(path, name), name)
    return _pick(path, _loaded_arrays(read_mat(path)), name)  # version 4 has no compression


def _pick(path: Path, loaders: _Loaders, name: str | None) -> np.ndarray:
    arrays = dict(loaders)
    if name is None and len(arrays) == 1:
        (name,) = arrays
    if name is None or name not in arrays:
        raise InputError(
            f"{path}: its arrays are: {', '.join(arrays) or 'none'}. Pick one as {path.name}:NAME."
        )
    return arrays[name]()


def _hdf5_arrays(path: Path, group: h5py.Group, prefix: str = "") -> _Loaders:
    for key, member in group.items():
        if key.startswith("#"):
            continue
        if isinstance(member, h5py.Dataset) and member.dtype == h5py.ref_dtype and member.size == 1:
            member = member.file[member[()].item()]  # a cell of one item
        if {"MATLAB_sparse", "MATLAB_empty", "MATLAB_object_decode"} & set(member.attrs):
            continue
        if isinstance(member, h5py.Group):
            yield from _hdf5_arrays(path, member, f"{prefix}{key}.")
        elif (
            (member.dtype.kind in "biufc" or member.dtype.names == ("real", "imag"))
            and member.attrs.get("MATLAB_class") not in (b"char", "char")
            and math.prod(member.shape) > 1
        ):
            yield prefix + key, partial(_load_hdf5, path, member)


def _load_hdf5(path: Path, dataset: h5py.Dataset) -> np.ndarray:
    itemsize = dataset.dtype.itemsize
    # HDF5 stores nothing for a part that was never written, which a small array may well have.
    is_small = math.prod(dataset.shape) * itemsize < _SMALL_BYTES
    check_array(
        path,
        dataset.shape[::-1],
        itemsize,
        max_ratio=math.inf if is_small else MAX_DEFLATE_RATIO,
        working_itemsize=itemsize if dataset.dtype.names else 0,
    )
    values = np.squeeze(dataset[()]).T
    return np.hypot(values["real"], values["imag"]) if dataset.dtype.names else values


def _version_5_arrays(path: Path, name: str | None) -> _Loaders:
    """A struct's fields are known only once it is read, so a large one is read only if needed."""
    variables = list(_version_5_variables(path))
    for variable in variables:
        is_wanted = len(variables) == 1 or variable.name == (name or "").partition(".")[0]
        if variable.is_numeric:
            yield variable.name, partial(_load_numeric, path, variable)
        elif is_wanted or variable.size < _SMALL_BYTES:
            check_array(path, (variable.size,), 1, max_ratio=MAX_DEFLATE_RATIO)
            yield from _loaded_arrays(_load_version_5(path, variable))
        else:
            yield f"{variable.name}.FIELD", partial(read, path, variable.name)


def _load_numeric(path: Path, variable: _Variable) -> np.ndarray:
    itemsize = max(variable.size // math.prod(variable.shape), 1)
    check_array(path, variable.shape, itemsize, max_ratio=MAX_DEFLATE_RATIO)
    return np.asarray(_load_version_5(path, variable)[variable.name])


def _load_version_5(path: Path, variable: _Variable) -> Mapping[str, object]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of objects in a struct
        return read_mat(path, variable_names=[variable.name])


def _loaded_arrays(variables: Mapping[str, object], prefix: str = "") -> _Loaders:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _loaded_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 1:
            yield prefix + name, partial(np.asarray, value)


def _version_5_variables(path: Path) -> Iterator[_Variable]:
    """List the arrays, and the single structs and cells, from the start of each variable.

    SciPy's `whosmat` gives no struct's size, and fails on a file that holds a string or a table.
    """
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        while tag := file.read(8):
            data_type, stored = struct.unpack(f"{order}II", tag)
            end = file.tell() + stored
            start = file.read(min(stored, 4096))
            is_compressed = data_type == _COMPRESSED
            start = zlib.decompressobj().decompress(start, 4096) if is_compressed else tag + start
            file.seek(end)
            size, flags = struct.unpack_from(f"{order}4xI8xI", start)
            is_numeric = flags % 256 in _NUMERIC_CLASSES
            if is_numeric or flags % 256 in _CELL_OR_STRUCT:
                dimensions, offset = _element(start, 24, order)
                shape = tuple(np.frombuffer(dimensions, f"{order}i4").tolist())
                name = _element(start, offset, order)[0].decode()
                if name and (math.prod(shape) > 1 if is_numeric else math.prod(shape) == 1):
                    yield _Variable(name, shape, size, is_numeric)


def _element(data: bytes, offset: int, order: str) -> tuple[bytes, int]:
    """The content of the data element at `offset`, and the offset of the next one."""
    data_type, size = struct.unpack_from(f"{order}II", data, offset)
    if short_size := data_type >> 16:  # up to four bytes share their tag's eight
        return data[offset + 4 : offset + 4 + short_size], offset + 8
    return data[offset + 8 : offset + 8 + size], offset + 8 + size + -size % 8

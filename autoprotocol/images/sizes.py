"""Limits on the size of an array, checked from a file's header before any value is read."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import psutil

from autoprotocol.errors import InputError

MAX_VALUES = 2**32
MAX_DEFLATE_RATIO = 1032
"""The most that gzip and zlib can compress anything."""


def check_count(name: object, values: int) -> None:
    """Refuse a file called `name` that holds more than `MAX_VALUES` values."""
    if values > MAX_VALUES:
        raise InputError(
            f"{name}: it holds {values:,} values, but the limit is {MAX_VALUES:,}. Split it."
        )


def check_array(
    path: Path,
    shape: Sequence[int],
    itemsize: int,
    *,
    max_ratio: float = math.inf,
    working_itemsize: int = 0,
) -> None:
    """Refuse an array that exceeds the limit, the size of its file or the free memory.

    Args:
        path: The file or folder that declares the array.
        shape: The declared shape.
        itemsize: The bytes of one value.
        max_ratio: The most that the file can be compressed; 1 if it is not.
        working_itemsize: The further bytes for each value that reading needs temporarily.
    """
    values = math.prod(map(int, shape))
    size = values * itemsize
    declared = f"{path}: it declares {' × '.join(map(str, shape))} values ({_format_bytes(size)})"
    if values > MAX_VALUES:
        raise InputError(f"{declared}, but the limit is {MAX_VALUES:,} values. Split it.")
    if size / max_ratio > (stored := path.stat().st_size):
        raise InputError(
            f"{declared}, but the file has only {_format_bytes(stored)}, so it is cut off or "
            "damaged. Copy or save it again."
        )
    if (needed := size + values * working_itemsize) > (free := free_memory()):
        raise InputError(
            f"{declared}. Reading them needs {_format_bytes(needed)} of memory, but "
            f"{_format_bytes(free)} is free. Crop it, split it by slices, or use a computer with "
            "more memory."
        )


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], int]:
    """The shape that a .npy file declares, and the bytes of one value."""
    if np.lib.format.read_magic(stream) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    return shape, dtype.itemsize


def free_memory() -> int:
    """The bytes that the system has available, or a container's or batch job's limit if lower."""
    limits = [psutil.virtual_memory().available]
    if (membership := Path("/proc/self/cgroup")).is_file():
        group = Path(membership.read_text().strip().rpartition(":/")[2])
        for folder in (group, *group.parents):
            file = Path("/sys/fs/cgroup", folder, "memory.max")
            if file.is_file() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)


def _format_bytes(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"

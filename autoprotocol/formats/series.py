"""A series of images, written in the format that the file's suffix names."""

from pathlib import Path

import numpy as np
from jaxtyping import Float
from nibabel import Nifti1Header
from scipy.io import savemat

from autoprotocol.errors import InputError
from autoprotocol.formats.maps import write_map

_SUFFIXES = (".nii", ".nii.gz", ".npy", ".mat")


def check_name(path: Path) -> None:
    """Refuse a suffix that `write_series` cannot write."""
    if not path.name.endswith(_SUFFIXES):
        raise InputError(f"{path}: end the name in one of {', '.join(_SUFFIXES)}.")


def write_series(
    path: Path, images: Float[np.ndarray, "..."], axis: int, like: Nifti1Header | None
) -> None:
    """Write a NIfTI, NumPy or MATLAB file.

    Args:
        path: The file.
        images: The axes keep their order, except that NIfTI has the images last.
        axis: The axis of the images.
        like: The header whose geometry a NIfTI file gets, if there is one.
    """
    if path.suffix == ".npy":
        np.save(path, images)
    elif path.suffix == ".mat":
        savemat(path, {"images": images})
    else:
        write_map(path, np.moveaxis(images, axis, -1), like)

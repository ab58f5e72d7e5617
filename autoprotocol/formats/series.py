"""A series of images, written as the file's name says."""

from pathlib import Path

import numpy as np
from nibabel import Nifti1Header
from scipy.io import savemat

from autoprotocol.errors import InputError
from autoprotocol.formats.maps import write_map

_SUFFIXES = (".nii", ".nii.gz", ".npy", ".mat")


def check_name(path: Path) -> None:
    if not path.name.endswith(_SUFFIXES):
        raise InputError(f"{path}: end the name in one of {', '.join(_SUFFIXES)}.")


def write_series(path: Path, images: np.ndarray, axis: int, like: Nifti1Header | None) -> None:
    """The axes keep their order, except that NIfTI has the images last."""
    if path.suffix == ".npy":
        np.save(path, images)
    elif path.suffix == ".mat":
        savemat(path, {"images": images})
    else:
        write_map(path, np.moveaxis(images, axis, -1), like)

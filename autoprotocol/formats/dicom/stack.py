"""Frames, checked to be one scan and assembled into its array."""

import collections
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from nibabel import Nifti1Header

from autoprotocol.errors import InputError
from autoprotocol.formats.dicom.frames import Frame
from autoprotocol.formats.dicom.selection import order_keys, several_series
from autoprotocol.images import Played, Volume, scanner_header
from autoprotocol.images.geometry import ROWS_FIRST
from autoprotocol.images.sizes import check_array

_SAME_MM = 0.05


def stack(path: Path, frames: list[Frame]) -> Volume:
    """Assemble the frames of the export at `path` as (row, column, slice, image)."""
    keys = order_keys(frames)
    order = sorted(range(len(frames)), key=keys.__getitem__)
    frames = [frames[i] for i in order]
    slices = _slice_indices(frames)
    _check_one_scan(path, frames, slices)
    if len({(keys[i], index) for i, index in zip(order, slices)}) < len(frames):
        raise InputError(
            f"{path}: two images have the same numbers and time, so their order is unknown. Export "
            "one series again, keeping those tags."
        )
    _check_complete(path, frames, slices)
    header = _header(path, frames, slices)
    return Volume(str(path), _values(path, frames, slices), header, Played(frames[0].frequency_mhz))


def _slice_indices(frames: list[Frame]) -> Int[np.ndarray, " frame"]:
    """For each frame, the number of its slice along the first frame's normal."""
    normal = frames[0].affine[:3, 2] / np.linalg.norm(frames[0].affine[:3, 2])
    heights_mm = np.array([frame.affine[:3, 3] for frame in frames]) @ normal
    levels_mm = np.sort(heights_mm)
    levels_mm = levels_mm[np.diff(levels_mm, prepend=-np.inf) > _SAME_MM]
    return np.searchsorted(levels_mm, heights_mm, "right") - 1


def _check_one_scan(path: Path, frames: list[Frame], slices: Int[np.ndarray, " frame"]) -> None:
    """Several series are one scan only if each holds one of its images."""
    if len({(frame.coil, index) for frame, index in zip(frames, slices)}) > slices.max() + 1:
        coils = sorted({frame.coil or "unnamed" for frame in frames})
        raise InputError(
            f"{path}: it holds images of one slice from different coils ({', '.join(coils)}). "
            "Give only the images that combine all coils."
        )
    if len({frame.series for frame in frames}) == 1:
        return
    if len({(frame.series, index) for frame, index in zip(frames, slices)}) < len(frames):
        raise several_series(path, frames, "one of them has more than one image")
    if len({(frame.shape, frame.image_type, frame.series.is_enhanced) for frame in frames}) > 1:
        raise several_series(path, frames, "their images differ in size or type")
    if len({x.series.number for x in frames}) > 1 and not all(
        x.scale.is_comparable for x in frames
    ):
        raise InputError(
            f"{path}: Philips gives each series its own scale, and the scale slope (2005,100E) "
            "that undoes it is missing. Export the series again, keeping private tags."
        )


def _check_complete(path: Path, frames: list[Frame], slices: Int[np.ndarray, " frame"]) -> None:
    counts = np.bincount(slices)
    if counts.min() < counts.max():
        raise InputError(
            f"{path}: its slices have from {counts.min()} to {counts.max()} images, so files are "
            "missing. Export the series again."
        )
    positions = collections.Counter(frame.timing.temporal_position for frame in frames)
    position, count = positions.most_common()[-1]
    if count < len(counts) <= max(positions.values()):
        raise InputError(
            f"{path}: temporal position {position} has {count} of {len(counts)} slices, so files "
            "are missing. Export the series again."
        )


def _header(path: Path, frames: list[Frame], slices: Int[np.ndarray, " frame"]) -> Nifti1Header:
    affines = np.array([frame.affine for frame in frames])
    affine = affines[slices.argmin()].copy()
    if slices.max() > 0:
        affine[:3, 2] = (affines[slices.argmax(), :3, 3] - affine[:3, 3]) / slices.max()
    expected = affine[:3, 3] + slices[:, None] * affine[:3, 2]
    if not (
        len({frame.shape for frame in frames}) == 1
        and np.allclose(affines[:, :3, :2], affine[:3, :2], atol=1e-3)
        and np.allclose(affines[:, :3, 3], expected, atol=2 * _SAME_MM)
    ):
        raise InputError(
            f"{path}: its slices are not one parallel, evenly spaced stack. Check that none is "
            "missing, and that no other scan is mixed in."
        )
    header = scanner_header(affine)
    header.set_data_shape((*frames[0].shape, slices.max() + 1))
    header["descrip"] = ROWS_FIRST
    if not all(frame.has_position for frame in frames):
        header["sform_code"] = header["qform_code"] = 0
    return header


def _values(
    path: Path, frames: list[Frame], slices: Int[np.ndarray, " frame"]
) -> Float[np.ndarray, "row column slice image"]:
    """Decode each file once, straight into the array."""
    slice_count = slices.max() + 1
    image_count = len(frames) // slice_count
    check_array(path, (*frames[0].shape, slice_count, image_count), 4)
    data = np.empty((len(frames), *frames[0].shape), np.float32)
    by_file = collections.defaultdict(list)
    for values, i in zip(data, np.argsort(slices, kind="stable")):
        by_file[frames[i].file].append((frames[i], values))
    for file, targets in by_file.items():
        stored = file.read()
        for frame, values in targets:
            np.multiply(stored[frame.window], np.float32(frame.scale.slope), out=values)
            values += frame.scale.intercept
    return data.reshape(slice_count, image_count, *frames[0].shape).transpose(2, 3, 0, 1)

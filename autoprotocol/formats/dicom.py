"""Classic, mosaic and enhanced DICOM, put in order by their headers."""

import collections
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.misc import is_dicom

from autoprotocol.errors import InputError
from autoprotocol.images import Played, Volume, scanner_header

_SAME_MM = 0.05
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "FrameContentSequence", "MRImageFrameTypeSequence"),
    "MRImagingModifierSequence",
)
_KEYWORDS = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
    *("SliceLocation", "RescaleSlope", "RescaleIntercept", "ComplexImageComponent"),
    *("SeriesNumber", "TemporalPositionIndex", "AcquisitionNumber", "InstanceNumber"),
    *("DimensionIndexValues", "ImagingFrequency", "TransmitterFrequency", "AcquisitionTime"),
)


class _Frame(NamedTuple):
    order: tuple[float, ...]
    series: str
    pixels: np.ndarray
    affine: np.ndarray
    """From (row, column, slice) to the patient, in mm."""
    frequency_mhz: float | None


def read(path: Path) -> Volume:
    """A file or a folder, as (row, column, slice, image). Only magnitude images count."""
    files = sorted(x for x in path.rglob("*") if x.is_file()) if path.is_dir() else [path]
    frames: list[_Frame] = []
    seen = set()
    with warnings.catch_warnings(action="ignore"):  # of the many headers that bend the standard
        for file in files:
            if not is_dicom(file):
                if file.suffix.lower() in (".dcm", ".ima") and not file.name.startswith("."):
                    raise InputError(f"{file}: not a DICOM file. Export the series again.")
                continue
            dataset = pydicom.dcmread(file)
            # Of a copied file, only one counts.
            mark = (
                dataset.get("SOPInstanceUID"),
                dataset.get("InstanceNumber"),
                dataset.get("PixelData"),
            )
            if (
                "Rows" in dataset
                and dataset.get("SamplesPerPixel", 1) == 1
                and hash(mark) not in seen
            ):
                seen.add(hash(mark))
                frames += _frames(dataset)
    if not frames:
        raise InputError(
            f"{path}: it holds no magnitude images that can be read. Give a DICOM folder, a Bruker "
            "scan, or a .nii, .nii.gz, .mat or .npy file."
        )
    return _stacked(path, sorted(frames, key=lambda frame: frame.order))


def _frames(dataset: pydicom.Dataset) -> Iterator[_Frame]:
    kinds = {str(x).upper() for x in dataset.get("ImageType") or ()}
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    own = dataset.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
    series = f"{dataset.get('SeriesNumber', '')} {dataset.get('SeriesDescription', '')}".strip()
    pixels = dataset.pixel_array.reshape(len(own), dataset.Rows, dataset.Columns)
    common = _public(dataset, *shared)
    for index, groups in enumerate(own):
        tags = common | _public(groups)
        if _NOT_MAGNITUDE & {tags.get("ComplexImageComponent"), *kinds}:
            continue
        keys = ("SeriesNumber", "TemporalPositionIndex", "AcquisitionNumber", "InstanceNumber")
        order = (
            *(float(tags.get(k, 0)) for k in keys),
            *np.ravel(tags.get("DimensionIndexValues", 0)),
            index,
            float(str(tags.get("AcquisitionTime", 0)).replace(":", "")),
        )
        frequency = np.ravel(tags.get("ImagingFrequency", tags.get("TransmitterFrequency", 0)))[0]
        slices = _mosaic(dataset) if "MOSAIC" in kinds else [_plane(tags, pixels[index])]
        for values, affine in slices:
            yield _Frame(order, series, values, affine, float(frequency) or None)


def _public(*datasets: pydicom.Dataset) -> dict[str, Any]:
    """Their values by keyword, and those of the functional groups in them."""
    found = {}
    for dataset in datasets:
        for keyword in _KEYWORDS:
            if dataset.get(keyword) not in (None, ""):
                found[keyword] = dataset.get(keyword)
        for keyword in _GROUPS:
            found |= _public(*(dataset.get(keyword) or ()))
    return found


def _plane(tags: dict[str, Any], pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the header does not say of its place is taken as for an axial image at the origin."""
    along_row, down = np.array(tags.get("ImageOrientationPatient", np.eye(2, 3)), float).reshape(
        2, 3
    )
    sizes_mm = np.array([*tags.get("PixelSpacing", (1, 1)), tags.get("SliceThickness") or 1], float)
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([down, along_row, np.cross(along_row, down)]) * sizes_mm
    affine[:3, 3] = tags.get("ImagePositionPatient", (0, 0, tags.get("SliceLocation", 0)))
    slope, intercept = float(tags.get("RescaleSlope", 1)), float(tags.get("RescaleIntercept", 0))
    return pixels.astype(np.float32) * slope + intercept, affine


def _mosaic(dataset: pydicom.Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
    from nibabel.nicom.dicomwrappers import MosaicWrapper, wrapper_from_data  # it warns on import

    mosaic = wrapper_from_data(dataset)
    if not isinstance(mosaic, MosaicWrapper):
        raise InputError(
            f"{dataset.filename}: this mosaic has lost the private header that gives its slices. "
            "Export it again, keeping private tags."
        )
    slices, affine = np.moveaxis(mosaic.get_data().astype(np.float32), -1, 0), mosaic.affine
    moves = (np.outer(index * affine[:, 2], [0, 0, 0, 1]) for index in range(len(slices)))
    return [(values, affine + move) for values, move in zip(slices, moves)]


def _stacked(path: Path, frames: list[_Frame]) -> Volume:
    first, names = frames[0], list(dict.fromkeys(frame.series for frame in frames))
    affines = np.array([frame.affine for frame in frames])
    normal = first.affine[:3, 2] / np.linalg.norm(first.affine[:3, 2])
    heights = affines[:, :3, 3] @ normal
    levels = np.sort(heights)
    levels = levels[np.diff(levels, prepend=-np.inf) > _SAME_MM]
    slices = np.searchsorted(levels, heights, "right") - 1
    # Some sequences give each image a series of its own.
    repeats = collections.Counter(zip((frame.series for frame in frames), slices))
    is_alike = all(frame.pixels.shape == first.pixels.shape for frame in frames)
    if len(names) > 1 and not (is_alike and max(repeats.values()) == 1):
        raise InputError(
            f"{path}: it holds several series ({'; '.join(names)}). Put the one to map in a folder "
            "of its own."
        )
    if len(set(zip((frame.order for frame in frames), slices))) < len(frames):
        raise InputError(
            f"{path}: two images have the same numbers and time, so their order is unknown. Export "
            "one series again, keeping those tags."
        )
    counts = np.bincount(slices)
    if counts.min() < counts.max():
        raise InputError(
            f"{path}: its slices have from {counts.min()} to {counts.max()} images, so files are "
            "missing. Export the series again."
        )
    affine = affines[heights.argmin()].copy()
    if len(levels) > 1:
        affine[:3, 2] = (affines[heights.argmax(), :3, 3] - affine[:3, 3]) / (len(levels) - 1)
    expected = affine[:3, 3] + slices[:, None] * affine[:3, 2]
    is_alike &= np.allclose(affines[:, :3, :2], affine[:3, :2], atol=1e-3)
    if not (is_alike and np.allclose(affines[:, :3, 3], expected, atol=2 * _SAME_MM)):
        raise InputError(
            f"{path}: its slices are not one parallel, evenly spaced stack. Check that none is "
            "missing, and that no other scan is mixed in."
        )
    data = np.stack([frames[i].pixels for i in np.argsort(slices, kind="stable")])
    data = data.reshape(len(levels), -1, *first.pixels.shape).transpose(2, 3, 0, 1)
    return Volume(str(path), data, scanner_header(affine), Played(first.frequency_mhz))

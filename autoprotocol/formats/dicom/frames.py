"""What a file's header says of each slice in it."""

import contextlib
import datetime
import functools
from collections.abc import Iterator, MutableSequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from jaxtyping import Float
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM
from pydicom.values import convert_value

from autoprotocol.errors import InputError
from autoprotocol.formats.dicom import vendors
from autoprotocol.formats.dicom.pixels import PixelFile

_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
_NO_UNIT = ("", "us", "normalized", "no units")
_PLAIN_VRS = ("CS", "DA", "DS", "DT", "FD", "IS", "TM", "UI", "UL")
_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
    *("PixelValueTransformationSequence", "FrameContentSequence", "MRImageFrameTypeSequence"),
    *("MRImagingModifierSequence", "MREchoSequence"),
)
_KEYWORDS = (
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
    *("SliceLocation", "RescaleSlope", "RescaleIntercept", "RescaleType", "Manufacturer"),
    *("ImageType", "FrameType", "ComplexImageComponent", "EchoTime", "EffectiveEchoTime"),
    *("EchoNumbers", "SeriesNumber", "SeriesDescription", "SeriesInstanceUID", "InstanceNumber"),
    *("TemporalPositionIndex", "TemporalPositionIdentifier", "AcquisitionNumber"),
    *("DimensionIndexValues", "AcquisitionDate", "AcquisitionTime", "AcquisitionDateTime"),
    *("FrameAcquisitionDateTime", "ImagingFrequency", "TransmitterFrequency"),
)
_KEYWORD_OF = {int(Tag(keyword)): keyword for keyword in (*_KEYWORDS, *_GROUPS)}

_Tags = dict[str, Any]  # each keyword has its own type


class SeriesId(NamedTuple):
    """What tells one series of an export from another."""

    number: int
    description: str
    uid: str
    is_enhanced: bool
    """An export can hold one series both as classic and as enhanced files."""


class Timing(NamedTuple):
    """The tags that say when a frame was acquired. A count that is absent is 0."""

    day: int | None
    time_s: float | None
    """Since midnight."""
    temporal_position: int
    acquisition: int
    counters: tuple[int, ...]
    """Tie-breakers for frames with the same time and counts, the most reliable first."""


class Scale(NamedTuple):
    """The linear map from stored pixel values to signals."""

    slope: float
    intercept: float
    is_comparable: bool
    """False for a Philips image without its scale slope: each series then has its own scale."""


class Frame(NamedTuple):
    """One slice of one image."""

    file: PixelFile
    window: tuple[int, slice, slice]
    """Where it is in the file's pixels."""
    scale: Scale
    affine: Float[np.ndarray, "4 4"]
    """From (row, column, slice) to the patient, in mm."""
    has_position: bool
    series: SeriesId
    timing: Timing
    image_type: tuple[str, ...]
    echo: tuple[float, int]
    """The echo time in ms, and the echo number."""
    coil: str
    frequency_mhz: float | None

    @property
    def shape(self) -> tuple[int, int]:
        _, rows, columns = self.window
        return rows.stop - rows.start, columns.stop - columns.start

    @property
    def is_derived(self) -> bool:
        return "DERIVED" in self.image_type or _is_map(self.image_type)


def frames_of(path: Path, dataset: pydicom.FileDataset) -> Iterator[Frame]:
    """Describe the magnitude frames of a file, with one for each slice of a mosaic."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    common = _public_tags(dataset, *dataset.get("SharedFunctionalGroupsSequence") or ())
    manufacturer = str(common.get("Manufacturer", "")).upper()
    series = SeriesId(
        _whole(common, "SeriesNumber"),
        str(common.get("SeriesDescription", "")),
        str(common.get("SeriesInstanceUID", "")),
        bool(per_frame),
    )
    file = PixelFile(path, dataset)
    count, rows, columns = file.shape
    if count != max(len(per_frame), 1):
        raise InputError(
            f"{path}: it has {count} frames, but describes {len(per_frame)}. Export it again, as "
            "enhanced DICOM or with a file for each slice."
        )
    file_values = vendors.private_values(dataset, manufacturer)
    for index in range(count):
        tags = common
        private = file_values
        if per_frame:
            tags = common | _public_tags(per_frame[index])
            private = vendors.private_values(per_frame[index], manufacturer)
            private = private._replace(scale_slope=private.scale_slope or file_values.scale_slope)
        kinds = tags.get("FrameType") or tags.get("ImageType", ())
        image_type = tuple(map(str.upper, [kinds] if isinstance(kinds, str) else kinds))
        if _NOT_MAGNITUDE & {tags.get("ComplexImageComponent"), *image_type}:
            continue
        if not (private.is_magnitude and file_values.is_magnitude):
            continue
        if "MOSAIC" in image_type:
            tiles = vendors.siemens_mosaic(path, dataset)
        elif "VFRAME" in image_type:
            tiles = vendors.uih_grid(path, dataset, _affine(tags))
        else:
            tiles = [vendors.Tile(np.s_[0:rows, 0:columns], _affine(tags))]
        echo_time_ms = float(tags.get("EffectiveEchoTime") or tags.get("EchoTime", 0))
        frequencies = np.ravel(tags.get("ImagingFrequency") or tags.get("TransmitterFrequency", 0))
        frame = Frame(
            file=file,
            window=(index, *tiles[0].window),
            scale=_scale(tags, private.scale_slope, image_type, manufacturer),
            affine=tiles[0].affine,
            has_position="ImageOrientationPatient" in tags
            and ("ImagePositionPatient" in tags or "VFRAME" in image_type),
            series=series,
            timing=_timing(tags, private.counters, index, manufacturer),
            image_type=image_type,
            echo=(round(echo_time_ms, 2), _whole(tags, "EchoNumbers") or private.echo_number),
            coil=private.coil,
            frequency_mhz=vendors.frequency_mhz(frequencies[0]),
        )
        for tile in tiles:
            yield frame._replace(window=(index, *tile.window), affine=tile.affine)


def _public_tags(*datasets: pydicom.Dataset) -> _Tags:
    """The values that are not empty, by keyword, with those of the functional groups."""
    tags: _Tags = {}
    for dataset in datasets:
        for tag, element in zip(map(int, dataset.keys()), list(dataset.values())):
            if (keyword := _KEYWORD_OF.get(tag)) is None:
                continue
            if isinstance(element, RawDataElement) and element.VR in _PLAIN_VRS and element.value:
                value = convert_value(element.VR, element)  # several times faster than a look-up
            else:
                value = dataset[tag].value
            if keyword in _GROUPS:
                tags |= _public_tags(*value or ())
            elif value not in (None, ""):
                tags[keyword] = value
    return tags


def _whole(tags: _Tags, keyword: str) -> int:
    """The value as an integer; the first of several, or 0 for none."""
    value = tags.get(keyword, 0)
    return int(float(value[0] if isinstance(value, MutableSequence) else value))


def _is_map(image_type: tuple[str, ...]) -> bool:
    """Philips calls the maps that it computes ORIGINAL, with a type such as `T1 MAP`."""
    return any(kind.endswith("MAP") or kind == "ADC" for kind in image_type)


def _affine(tags: _Tags) -> Float[np.ndarray, "4 4"]:
    """What the header leaves out is taken as for an axial image at the origin."""
    orientation = tuple(map(float, tags.get("ImageOrientationPatient", (1, 0, 0, 0, 1, 0))))
    directions = _directions(orientation)
    sizes_mm = np.array([*tags.get("PixelSpacing", (1, 1)), tags.get("SliceThickness") or 1], float)
    position = tags.get("ImagePositionPatient") or directions[:, 2] * tags.get("SliceLocation", 0)
    affine = np.eye(4)
    affine[:3, :3] = directions * sizes_mm
    affine[:3, 3] = list(position)
    return affine


@functools.lru_cache(maxsize=16)
def _directions(orientation: tuple[float, ...]) -> Float[np.ndarray, "3 3"]:
    """The directions in which the row, column and slice indices rise, as columns."""
    along_row, down = np.reshape(orientation, (2, 3))
    return np.column_stack([down, along_row, np.cross(along_row, down)])


def _scale(
    tags: _Tags, scale_slope: float | None, image_type: tuple[str, ...], manufacturer: str
) -> Scale:
    """Philips' signals are its floating-point values: the displayed value / (slope × scale slope).

    A map keeps its displayed value, which is the one with a unit.
    """
    slope = float(tags.get("RescaleSlope", 1))
    intercept = float(tags.get("RescaleIntercept", 0))
    if _is_map(image_type) or str(tags.get("RescaleType", "")).lower() not in _NO_UNIT:
        return Scale(slope, intercept, True)
    if scale_slope is None:
        return Scale(slope, intercept, not manufacturer.startswith("PHILIPS"))
    return Scale(1 / scale_slope, intercept / (slope * scale_slope), True)


def _timing(
    tags: _Tags, private_counters: tuple[int, ...], index: int, manufacturer: str
) -> Timing:
    date = str(tags.get("AcquisitionDate", ""))
    time = str(tags.get("AcquisitionTime", "")).replace(":", "")
    if stamp := str(
        tags.get("FrameAcquisitionDateTime", "" if time else tags.get("AcquisitionDateTime", ""))
    ):
        date = stamp[:8]
        time = stamp[8:].replace("-", "+").partition("+")[0]  # without the time zone
    day = time_s = None
    with contextlib.suppress(ValueError):  # an anonymized file can hold anything here
        if isinstance(clock := TM(time), datetime.time):
            time_s = 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6
        if isinstance(calendar := DA(date), datetime.date):
            day = calendar.toordinal()
    dimensions = np.ravel(tags.get("DimensionIndexValues", 0)).tolist()
    acquisition = _whole(tags, "AcquisitionNumber")
    return Timing(
        day,
        time_s,
        _whole(tags, "TemporalPositionIndex") or _whole(tags, "TemporalPositionIdentifier"),
        # Philips numbers whole scans with it, and stray frames can carry another scan's number.
        0 if manufacturer.startswith("PHILIPS") else acquisition,
        (*private_counters, _whole(tags, "InstanceNumber"), *dimensions, index, acquisition),
    )

"""What manufacturers record only in private tags, or in their own way."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from jaxtyping import Float
from pydicom.dataelem import RawDataElement
from pydicom.values import convert_value

from autoprotocol.errors import InputError


class PrivateTag(NamedTuple):
    """The address and the value representation (VR) of a manufacturer's own tag."""

    manufacturer: str
    """The start of its name, in capitals."""
    creator: str
    tag: int
    """Where it usually is. Its creator may have been given another block of that group."""
    vr: str


_GE_IMAGE_TYPE = PrivateTag("GE", "GEMS_PARM_01", 0x0043102F, "SS")
_PHILIPS_FRAME = PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 005", 0x2005140F, "SQ")
_PHILIPS_SCALE_SLOPE = PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 001", 0x2005100E, "FL")
_PHILIPS_LABEL_TYPE = PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 005", 0x20051429, "CS")
_PHILIPS_COUNTERS = (
    PrivateTag("PHILIPS", "PHILIPS IMAGING DD 001", 0x20011008, "IS"),  # the phase number
    PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 006", 0x20051596, "IS"),  # the diffusion order
    PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 005", 0x20051412, "IS"),  # the b-value's number
    PrivateTag("PHILIPS", "PHILIPS MR IMAGING DD 005", 0x20051413, "IS"),  # the gradient's number
)
_SIEMENS_COIL = PrivateTag("SIEMENS", "SIEMENS MR HEADER", 0x0051100F, "LO")
_SIEMENS_CSA = PrivateTag("SIEMENS", "SIEMENS CSA HEADER", 0x00291010, "OB")
_SIEMENS_FRAME = PrivateTag("SIEMENS", "SIEMENS MR SDI 02", 0x002111FE, "SQ")
_SIEMENS_LOOP_COUNTERS = PrivateTag("SIEMENS", "SIEMENS MR SDI 02", 0x00211106, "LO")
_UIH_SLICES = PrivateTag("UIH", "IMAGE PRIVATE HEADER", 0x00651051, "SQ")

COMBINED = "combined"
"""The coil of an image that is known to combine all coils."""


class PrivateValues(NamedTuple):
    """What the private tags say of one frame."""

    is_magnitude: bool
    scale_slope: float | None
    """Philips' stored value for a signal of 1, on a scale that all series share."""
    counters: tuple[int, ...]
    """Philips' order of the images within one temporal position."""
    coil: str
    echo_number: int


def private_values(dataset: pydicom.Dataset, manufacturer: str) -> PrivateValues:
    """Read the private tags of a classic file, or of one frame's functional groups.

    Args:
        dataset: The file or the groups.
        manufacturer: The file's, in capitals. It identifies a tag whose creator was removed.
    """
    tags = _PrivateTags(dataset, manufacturer)
    if tags.get(_PHILIPS_SCALE_SLOPE) is None:
        for item in tags.get(_PHILIPS_FRAME) or tags.get(_SIEMENS_FRAME) or ():
            tags = _PrivateTags(item, manufacturer, tags)
    # Siemens' loop counters start with the coil, or X for all, and the echo.
    if counters := tags.get(_SIEMENS_LOOP_COUNTERS):
        loops = re.match(rb"(X|\d+)_(\d+)_", counters.encode())
    else:
        after_name = (tags.get(_SIEMENS_CSA) or b"").partition(b"ICE_Dims\0")[2][:200]
        loops = re.search(rb"\0(X|\d+)_(\d+)_\d+_\d+_", after_name)
    if loops:
        coil = COMBINED if loops[1] == b"X" else loops[1].decode()
    else:
        coil = str(tags.get(_SIEMENS_COIL) or "")
    is_label = str(tags.get(_PHILIPS_LABEL_TYPE)).startswith("L")  # it follows its control image
    return PrivateValues(
        is_magnitude=tags.get(_GE_IMAGE_TYPE) not in (1, 2, 3),  # phase, real and imaginary
        scale_slope=float(tags.get(_PHILIPS_SCALE_SLOPE) or 0) or None,
        counters=(is_label, *(int(tags.get(tag) or 0) for tag in _PHILIPS_COUNTERS)),
        coil=coil,
        echo_number=int(loops[2]) if loops else 0,
    )


class _PrivateTags:
    """The private tags of a dataset and of its parent. pydicom's own look-up is far slower."""

    def __init__(
        self, dataset: pydicom.Dataset, manufacturer: str, outer: _PrivateTags | None = None
    ) -> None:
        self._elements = dict(zip(map(int, dataset.keys()), dataset.values()))
        self._dataset = dataset
        self._manufacturer = manufacturer
        self._outer = outer

    def get(self, private: PrivateTag) -> Any:
        """The value, of the type that its VR gives, or None if it is absent."""
        group = private.tag & 0xFFFF0000
        for block in range(0x10, 0x20):
            if (tag := group | block << 8 | private.tag & 0xFF) not in self._elements:
                continue
            if creator := self._elements.get(group | block):
                name = creator.value.decode() if isinstance(creator.value, bytes) else creator.value
                is_theirs = str(name).strip(" \0").upper() == private.creator
            else:
                is_theirs = tag == private.tag and self._manufacturer.startswith(
                    private.manufacturer
                )
            if is_theirs:
                return self._decoded(tag, private.vr)
        return self._outer.get(private) if self._outer else None

    def _decoded(self, tag: int, vr: str) -> Any:
        """A file with implicit VR, or one that an archive has converted, states no type."""
        element = self._elements[tag]
        if isinstance(element, RawDataElement) and element.value is None:  # it was left on disk
            element = self._dataset[tag]
        if element.VR in (None, "UN") and element.value:
            element = RawDataElement(
                element.tag, vr, len(element.value), element.value, 0, True, True
            )
        if isinstance(element, RawDataElement):
            return convert_value(element.VR or vr, element)
        return element.value


def frequency_mhz(recorded: float | str | None) -> float | None:
    """Convert an imaging frequency, which the standard has in MHz and UIH in Hz."""
    frequency = float(recorded or 0)
    return (frequency / 1e6 if frequency > 1e5 else frequency) or None


class Tile(NamedTuple):
    """One slice of a frame that packs several."""

    window: tuple[slice, slice]
    affine: Float[np.ndarray, "4 4"]
    """From (row, column, slice) to the patient, in mm."""


def siemens_mosaic(path: Path, dataset: pydicom.Dataset) -> list[Tile]:
    """The slices of a Siemens mosaic."""
    from nibabel.nicom.dicomwrappers import MosaicWrapper, wrapper_from_data  # it warns on import

    mosaic = wrapper_from_data(dataset)
    if not isinstance(mosaic, MosaicWrapper):
        raise _lost_slices(path)
    affines = np.repeat(mosaic.affine[None], mosaic.n_mosaic, axis=0)
    affines[:, :, 3] += np.arange(len(affines))[:, None] * affines[0, :, 2]
    return _tiles(dataset, affines, mosaic.mosaic_size)


def uih_grid(path: Path, dataset: pydicom.Dataset, affine: Float[np.ndarray, "4 4"]) -> list[Tile]:
    """The slices of a UIH grid. They have the axes of `affine`, and each its own position."""
    if not (slices := _PrivateTags(dataset, "UIH").get(_UIH_SLICES)):
        raise _lost_slices(path)
    affines = np.repeat(affine[None], len(slices), axis=0)
    affines[:, :3, 3] = [item.ImagePositionPatient for item in slices]
    return _tiles(dataset, affines, math.ceil(len(affines) / _tiles_across(len(affines))))


def _tiles_across(slices: int) -> int:
    return math.ceil(math.sqrt(slices))


def _tiles(
    dataset: pydicom.Dataset, affines: Float[np.ndarray, "slice 4 4"], tiles_down: int
) -> list[Tile]:
    tiles_across = _tiles_across(len(affines))
    rows = dataset.Rows // tiles_down
    columns = dataset.Columns // tiles_across
    return [
        Tile(np.s_[i * rows : (i + 1) * rows, j * columns : (j + 1) * columns], affine)
        for (i, j), affine in zip(np.ndindex(tiles_down, tiles_across), affines)
    ]


def _lost_slices(path: Path) -> InputError:
    return InputError(
        f"{path}: this mosaic has lost the private header that gives its slices. Export it again, "
        "keeping private tags."
    )

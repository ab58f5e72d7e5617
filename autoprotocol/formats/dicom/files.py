"""The image files of an export, among its reports, settings and copies."""

import collections
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.errors import InvalidDicomError
from pydicom.misc import is_dicom

from autoprotocol.errors import InputError
from autoprotocol.formats.dicom.frames import Frame, frames_of
from autoprotocol.formats.dicom.pixels import PixelFile
from autoprotocol.images.reading import reading

_MR_IMAGES = (uid.MRImageStorage, uid.EnhancedMRImageStorage)
_PHILIPS_SETTINGS = ("XX_", "PS_")
_DEFERRED_BYTES = 2**14


def read_frames(path: Path) -> list[Frame]:
    """Describe the magnitude frames in a file or under a folder. Of a copied file, one counts."""
    files = sorted(filter(Path.is_file, path.rglob("*")), key=str) if path.is_dir() else [path]
    frames: list[Frame] = []
    earlier: dict[tuple[object, ...], list[PixelFile]] = collections.defaultdict(list)
    for file in files:
        with reading(file, "DICOM file"):
            dataset = _image_dataset(file)
            if dataset is None or not (new := list(frames_of(file, dataset))):
                continue
            first = new[0]
            identity = (dataset.get("SOPInstanceUID"), first.timing, first.echo, first.coil)
            namesakes = earlier[*identity, first.affine.tobytes()]
            if not any(np.array_equal(first.file.read(), other.read()) for other in namesakes):
                namesakes.append(first.file)
                frames += new
    return frames


def _image_dataset(file: Path) -> pydicom.FileDataset | None:
    """Open a file if it holds greyscale images. Large values are left on disk until needed."""
    try:
        dataset = pydicom.dcmread(file, defer_size=_DEFERRED_BYTES)
    except InvalidDicomError:
        if is_dicom(file):
            raise
        if file.suffix.lower() in (".dcm", ".ima") and not file.name.startswith("."):
            raise InputError(f"{file}: not a DICOM file. Export the series again.") from None
        return None
    if PixelFile.has_pixels(dataset):
        return dataset if dataset.get("SamplesPerPixel", 1) == 1 else None
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    if kind in _MR_IMAGES and not file.name.startswith(_PHILIPS_SETTINGS):
        raise InputError(f"{file}: this image is cut off before its pixels. Export it again.")
    return None

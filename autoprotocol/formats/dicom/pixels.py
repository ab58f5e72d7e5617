"""A file's stored pixels, which are decoded only once the whole scan is known to fit in memory."""

import math
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import pixel_array

from autoprotocol.images.reading import reading
from autoprotocol.images.sizes import check_array

_PIXEL_TAGS = (0x7FE00010, 0x7FE00008, 0x7FE00009)
_PIXEL_GROUPS = (0x0028, 0x7FE0)
_UNCOMPRESSED = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_CHECKED_BYTES = 2**24


class PixelFile:
    """Keeps of a file only what decodes its pixels, since a scan can have thousands of files."""

    def __init__(self, path: Path, dataset: pydicom.FileDataset) -> None:
        self.path = path
        self.shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
        itemsize = math.ceil(dataset.BitsAllocated / 8)
        if math.prod(self.shape) * itemsize > _CHECKED_BYTES:
            is_raw = dataset.file_meta.get("TransferSyntaxUID") in _UNCOMPRESSED
            check_array(path, self.shape, itemsize, max_ratio=1 if is_raw else math.inf)
        self._elements = {tag: x for tag, x in dataset.items() if tag >> 16 in _PIXEL_GROUPS}
        self._source = dataset.buffer or path  # a deflated file is read from its inflated bytes
        self._file_meta = dataset.file_meta
        self._encoding = dataset.original_encoding

    @staticmethod
    def has_pixels(dataset: pydicom.Dataset) -> bool:
        return any(tag in dataset for tag in _PIXEL_TAGS)

    def read(self) -> np.ndarray:
        """The stored values, of shape (frame, row, column)."""
        is_implicit, is_little_endian = map(bool, self._encoding)
        with reading(self.path, "DICOM file"):
            dataset = pydicom.FileDataset(
                self._source,
                pydicom.Dataset(dict(self._elements)),
                file_meta=self._file_meta,
                is_implicit_VR=is_implicit,
                is_little_endian=is_little_endian,
            )
            return pixel_array(dataset).reshape(self.shape)

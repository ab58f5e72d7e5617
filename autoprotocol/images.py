"""Arrays of voxels, and the geometry that they came with."""

from typing import NamedTuple

import numpy as np
from nibabel import Nifti1Header
from scipy import ndimage

from autoprotocol.errors import InputError

MAX_VALUES = 2**32
_SAME_POSITION_MM = 0.01


class Played(NamedTuple):
    """What a scanner's file records of its scan."""

    frequency_mhz: float | None = None
    columns: dict[str, np.ndarray] | None = None
    """Those of a scanner table that it has: tr_ms, b1_ut, offset, flip_deg and tsat_ms."""


class Volume(NamedTuple):
    name: str
    """What messages call it."""
    data: np.ndarray
    header: Nifti1Header | None = None
    played: Played = Played()


class Series(NamedTuple):
    """A volume's images, as one row for each voxel."""

    signals: np.ndarray
    shape: tuple[int, ...]
    header: Nifti1Header | None
    fortran: bool
    """Voxels are listed in the order in which they lie in memory, so that none is copied."""
    leading: np.ndarray
    """The images that came before the schedule's."""

    @classmethod
    def grid(cls, shape: tuple[int, ...], header: Nifti1Header | None) -> "Series":
        """Voxels with no images."""
        none = np.empty((np.prod(shape), 0))
        return cls(none, shape, header, False, none)

    @property
    def aspect(self) -> float:
        """A voxel's size along the first axis that is longer than 1, over that along the second."""
        affine, axes = _affine(self.header), [i for i, n in enumerate(self.shape[:3]) if n > 1]
        if affine is None or len(axes) < 2:
            return 1.0
        return float(np.divide(*np.linalg.norm(affine[:, axes[:2]], axis=0)))

    def flatten(self, volume: Volume, is_discrete: bool = False) -> np.ndarray:
        """A map's values for these voxels, resampled if both say where they lie.

        Where it has no value, a discrete map gives 0 and another gives NaN.
        """
        is_alike = _long_axes(volume.data.shape) == _long_axes(self.shape)
        own, other = _affine(self.header), _affine(volume.header)
        if own is None or other is None:
            if not is_alike:
                raise InputError(
                    f"{volume.name}: its shape is {volume.data.shape}, but each image's is "
                    f"{self.shape}. Resample it to the images' grid, or give both with geometry."
                )
        elif not (is_alike and np.allclose(own, other, atol=_SAME_POSITION_MM)):
            if is_alike and np.array_equal(other, np.eye(4)):
                raise InputError(
                    f"{volume.name}: it was saved without its position and orientation. Save it "
                    "with the images' affine, or as .npy if it is on their grid."
                )
            to_map = np.linalg.solve(other, own)
            volume = volume._replace(data=_resampled(volume, to_map, self.shape, is_discrete))
        return volume.data.ravel("F" if self.fortran else "C")

    def unflatten(self, values: np.ndarray) -> np.ndarray:
        """From (voxel, ...)."""
        return values.reshape(self.shape + values.shape[1:], order="F" if self.fortran else "C")


def check_count(name: object, values: int) -> None:
    """Before a file's values are read."""
    if values > MAX_VALUES:
        raise InputError(
            f"{name}: it holds {values:,} values, but the limit is {MAX_VALUES:,}. Split it."
        )


def scanner_header(affine_lps: np.ndarray) -> Nifti1Header:
    """From an affine to DICOM's patient coordinates, in mm."""
    header, affine = Nifti1Header(), np.diag([-1, -1, 1, 1]) @ affine_lps
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    return header


def guess_image_axis(volume: Volume, mask: Volume | None) -> int:
    """The last in a file with geometry; else the end that a mask or square images leave over."""
    shape = volume.data.shape
    if volume.header is not None or len(shape) == 1:
        return -1
    fits = [len(shape) > 2 and a == b for a, b in (shape[-2:], shape[:2])]
    if mask is not None:
        fits = [_long_axes(rest) == _long_axes(mask.data.shape) for rest in (shape[1:], shape[:-1])]
    if fits[0] == fits[1]:
        raise InputError(
            f"{volume.name}: its shape {shape} "
            f"{'does not' if mask is None else f'and the mask, of {mask.data.shape}, do not'} show "
            "which end holds the images. Say which with --image-axis 0 or --image-axis -1."
        )
    return 0 if fits[0] else -1


def as_series(
    volume: Volume, images: int | None, image_axis: int | None, dummies: int = 0, leading: int = 0
) -> Series:
    """Finds the image axis: the last in a file with geometry, or the end of the right length.

    `leading` images come first. Then may come the dummy images, if the scanner has kept them.
    Without a count of images, all on `image_axis` are taken.
    """
    name, shape = volume.name, volume.data.shape
    if image_axis is not None:
        if not -len(shape) <= image_axis < len(shape):
            raise InputError(f"{name}: its shape is {shape}, so it has no axis {image_axis}.")
        candidates = [image_axis % len(shape)]
    elif volume.header is not None:
        candidates = [len(shape) - 1]
    else:
        candidates = sorted({0, len(shape) - 1})
    images = shape[candidates[0]] if images is None else images
    matching = [axis for axis in candidates if shape[axis] - leading in (images, images + dummies)]
    if not matching:
        found = " or ".join(dict.fromkeys(str(shape[axis]) for axis in candidates))
        raise InputError(
            f"{name}: its shape {shape} holds {found} images, but the run's schedule has {images}"
            f"{f' after {leading} leading ones' if leading else ''}. Use the run that this scan "
            "played, drop leading images with --skip N or --m0-first, or name another axis with "
            "--image-axis."
        )
    if len(matching) > 1:
        raise InputError(
            f"{name}: both ends of its shape {shape} could be the {images} images. "
            "Say which with --image-axis 0 or --image-axis -1."
        )
    data, fortran = np.moveaxis(volume.data, matching[0], -1), volume.data.flags.f_contiguous
    rows = data.reshape(-1, data.shape[-1], order="F" if fortran else "C")
    shape = data.shape[:-1] or (1,)
    return Series(rows[:, -images:], shape, volume.header, fortran, rows[:, :-images])


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n > 1]


def _affine(header: Nifti1Header | None) -> np.ndarray | None:
    if header is None or not (header["sform_code"] or header["qform_code"]):
        return None
    return header.get_best_affine()


def _resampled(
    volume: Volume, to_map: np.ndarray, shape: tuple[int, ...], is_discrete: bool
) -> np.ndarray:
    """Linear between the voxels that have a value; 0 is what fitting programs write for none."""
    if any(n > 1 for n in (*volume.data.shape[3:], *shape[3:])):
        raise InputError(f"{volume.name}: its shape is {volume.data.shape}. Give a single map.")
    data = volume.data.reshape((*volume.data.shape, 1, 1)[:3]).astype(np.float32)

    def sampled(values: np.ndarray, order: int) -> np.ndarray:
        size = (*shape, 1, 1)[:3]
        return ndimage.affine_transform(values, to_map, 0, size, order=order, mode="grid-constant")

    if not (is_covered := sampled(np.ones_like(data), 0) > 0).any():
        raise InputError(f"{volume.name}: it lies wholly outside the images. Check its affine.")
    nearest = sampled(data, 0)
    if is_discrete:
        return nearest
    has_value = np.isfinite(data) & (data != 0)
    total, weight = (sampled(np.where(has_value, x, np.float32(0)), 1) for x in (data, 1))
    np.divide(total, weight, out=nearest, where=np.isfinite(nearest) & (nearest != 0))
    return np.where(is_covered, nearest, np.nan)

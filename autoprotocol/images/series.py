"""A file's array, and its images as one row for each voxel."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from nibabel import Nifti1Header
from nibabel.affines import voxel_sizes
from scipy import ndimage

from autoprotocol.errors import InputError
from autoprotocol.images.geometry import Grid, long_axes, spatial_shape, voxel_transform


class AmbiguousAxisError(InputError):
    """An array's shape does not show whether its first or its last axis runs over the images."""


class ImageCountError(InputError):
    """A file does not hold as many images as the schedule has."""


class Played(NamedTuple):
    """What a scanner's file records of its scan."""

    frequency_mhz: float | None = None
    columns: dict[str, Float[np.ndarray, " image"]] | None = None
    """The columns of a scanner table that it records: tr_ms, b1_ut, offset, flip_deg and tsat_ms.
    """


class Volume(NamedTuple):
    """An array as it was read from a file, with its geometry if it has any."""

    name: str
    """What messages call it."""
    data: Shaped[np.ndarray, "*axis"]
    header: Nifti1Header | None = None
    played: Played = Played()


class Series(NamedTuple):
    """A volume's images, as one row for each voxel."""

    signals: Shaped[np.ndarray, "voxel image"]
    shape: tuple[int, ...]
    """The shape of one image."""
    header: Nifti1Header | None
    fortran: bool
    """Whether voxels are listed in Fortran order. Following the memory's order avoids a copy."""
    leading: Shaped[np.ndarray, "voxel leading"]
    """The images that came before the schedule's."""

    @classmethod
    def grid(cls, shape: tuple[int, ...], header: Nifti1Header | None) -> Series:
        """A series of these voxels with no images, for its `flatten` and `unflatten`."""
        empty = np.empty((np.prod(shape), 0))
        return cls(empty, shape, header, False, empty)

    @property
    def aspect(self) -> float:
        """A voxel's size along the first axis longer than 1, divided by that along the second."""
        axes = [i for i, n in enumerate(self.shape[:3]) if n > 1]
        if self.header is None or len(axes) < 2:
            return 1.0
        first, second = voxel_sizes(self.header.get_best_affine())[axes[:2]]
        return float(first / second) if first > 0 and second > 0 else 1.0

    def flatten(self, volume: Volume, is_discrete: bool = False) -> Shaped[np.ndarray, " voxel"]:
        """Take a mask's or map's values at these voxels, resampled if it lies on another grid.

        Args:
            volume: The mask or map. Without geometry on either side, it must have these voxels'
                shape.
            is_discrete: Take the nearest voxel, as for labels, instead of interpolating.

        Returns:
            The values. Outside the volume they are 0 if discrete, and otherwise NaN.
        """
        data = volume.data
        transform = None
        if self.header is not None and volume.header is not None:
            scan = Grid("the scan", self.shape, self.header)
            transform = voxel_transform(scan, Grid(volume.name, data.shape, volume.header))
        if transform is not None:
            data = _resampled(volume, transform, self.shape, is_discrete)
        elif long_axes(data.shape) != long_axes(self.shape):
            raise InputError(
                f"{volume.name}: its shape is {data.shape}, but each image's is {self.shape}. "
                "Resample it to the images' grid, or give both with geometry."
            )
        return data.ravel("F" if self.fortran else "C")

    def unflatten(self, values: Shaped[np.ndarray, " voxel *rest"]) -> Shaped[np.ndarray, "..."]:
        """Replace the axis of voxels by the axes of one image."""
        return values.reshape(self.shape + values.shape[1:], order="F" if self.fortran else "C")


def guess_image_axis(volume: Volume, mask: Volume | None) -> int:
    """Infer which axis runs over the images, when their number is unknown.

    In a file with geometry it is the last. Otherwise it is the end of the shape that the mask does
    not match or, without a mask, that is not one of two equal sides.

    Returns:
        0 or -1.

    Raises:
        AmbiguousAxisError: If both ends fit, or neither does.
    """
    shape = volume.data.shape
    if volume.header is not None or len(shape) == 1:
        return -1
    fits = [len(shape) > 2 and a == b for a, b in (shape[-2:], shape[:2])]
    if mask is not None:
        fits = [long_axes(rest) == long_axes(mask.data.shape) for rest in (shape[1:], shape[:-1])]
    if fits[0] == fits[1]:
        raise AmbiguousAxisError(
            f"{volume.name}: its shape {shape} "
            f"{'does not' if mask is None else f'and the mask, of {mask.data.shape}, do not'} show "
            "which end holds the images."
        )
    return 0 if fits[0] else -1


def as_series(
    volume: Volume, images: int | None, image_axis: int | None, dummies: int = 0, leading: int = 0
) -> Series:
    """Arrange a volume as one row for each voxel.

    Args:
        volume: The file's array.
        images: How many images the schedule has. None takes all along the image axis.
        image_axis: If None, the last axis in a file with geometry, and otherwise the end of the
            shape that has the right length.
        dummies: How many dummy images precede the schedule's, if the scanner has kept them.
        leading: How many other images come first of all.

    Raises:
        ImageCountError: If no candidate axis has the right length.
        AmbiguousAxisError: If both ends have it.
    """
    name = volume.name
    shape = volume.data.shape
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
        lengths = " or ".join(dict.fromkeys(str(shape[axis]) for axis in candidates))
        raise ImageCountError(
            f"{name}: its shape {shape} holds {lengths} images, but the run's schedule has {images}"
            f"{f' after {leading} leading ones' if leading else ''}."
        )
    if len(matching) > 1:
        raise AmbiguousAxisError(
            f"{name}: both ends of its shape {shape} could be the {images} images."
        )
    data = np.moveaxis(volume.data, matching[0], -1)
    fortran = volume.data.flags.f_contiguous
    rows = data.reshape(-1, data.shape[-1], order="F" if fortran else "C")
    shape = data.shape[:-1] or (1,)
    return Series(rows[:, -images:], shape, volume.header, fortran, rows[:, :-images])


def _resampled(
    volume: Volume, to_map: Float[np.ndarray, "4 4"], shape: tuple[int, ...], is_discrete: bool
) -> Float[np.ndarray, "x y z"]:
    """Interpolate linearly between the voxels that have a value.

    A value of 0 counts as missing, since fitting programs write it where they fail.
    """
    if any(n > 1 for n in (*volume.data.shape[3:], *shape[3:])):
        raise InputError(f"{volume.name}: its shape is {volume.data.shape}. Give a single map.")
    data = volume.data.reshape(spatial_shape(volume.data.shape)).astype(np.float32)

    def sampled(values: Float[np.ndarray, "i j k"], order: int) -> Float[np.ndarray, "x y z"]:
        size = spatial_shape(shape)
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

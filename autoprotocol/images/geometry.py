"""The position of a NIfTI file's voxels in space, and the transform between two grids."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from nibabel import Nifti1Header
from nibabel.affines import apply_affine, voxel_sizes

from autoprotocol.errors import InputError

ROWS_FIRST = b"Axes are DICOM rows, columns and slices"
"""The `descrip` of a header whose axes are in DICOM's order, which no converter uses."""

_SCANNER = 1  # NIfTI's codes for the space of an affine
_ALIGNED = 2
_MM_PER_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}  # by NIfTI's code; 0 is unknown
_TOLERANCE_VOXELS = 0.05


def scanner_header(affine_lps: Float[np.ndarray, "4 4"]) -> Nifti1Header:
    """A header for an affine from voxel indices to DICOM's patient coordinates (LPS), in mm."""
    header = Nifti1Header()
    affine = np.diag([-1, -1, 1, 1]) @ affine_lps
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    return header


def spatial_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths of the first three axes, with 1 for any that is absent."""
    return (*shape, 1, 1)[:3]


def long_axes(shape: tuple[int, ...]) -> list[int]:
    """The lengths of the axes that are longer than 1."""
    return [n for n in shape if n > 1]


class Grid(NamedTuple):
    """The voxels of one image or map."""

    name: str
    """What messages call it."""
    shape: tuple[int, ...]
    header: Nifti1Header

    @property
    def space(self) -> int:
        """NIfTI's code for the space of the affine; 0 if there is only a voxel size."""
        return int(self.header["sform_code"] or self.header["qform_code"])

    @property
    def mm_per_unit(self) -> float | None:
        """The file's unit of length in mm, or None if it states none."""
        return _MM_PER_UNIT.get(int(self.header["xyzt_units"]) % 8)

    @property
    def stated_affine(self) -> Float[np.ndarray, "4 4"]:
        """The sform, or else the qform, in the file's unit."""
        return self.header.get_best_affine()

    @property
    def affine(self) -> Float[np.ndarray, "4 4"]:
        """`stated_affine` in mm."""
        return np.diag([*[self.mm_per_unit or 1] * 3, 1]) @ self.stated_affine

    @property
    def is_rows_first(self) -> bool:
        """Whether the axes are DICOM's rows, columns and slices."""
        return self.header["descrip"].item() == ROWS_FIRST


def voxel_transform(scan: Grid, source: Grid) -> Float[np.ndarray, "4 4"] | None:
    """Find where a scan's voxels lie in a mask or map.

    Args:
        scan: The grid on which values are wanted.
        source: The grid of the mask or map.

    Returns:
        The affine from the scan's voxel indices to the source's, or None if the two are to
        be matched voxel by voxel.

    Raises:
        InputError: If the headers do not determine it.
    """
    if not (scan.space and source.space):
        if scan.is_rows_first != source.is_rows_first:
            unspecified = source if scan.space else scan
            raise InputError(
                f"{source.name}: {_subject(unspecified, source)} has no position, and DICOM is "
                "read by rows where NIfTI files usually hold columns, so the two may be turned "
                f"against each other. {_remedy(unspecified, source)}"
            )
        return None
    has_same_shape = long_axes(scan.shape) == long_axes(source.shape)
    if has_same_shape and np.array_equal(scan.stated_affine, source.stated_affine, equal_nan=True):
        return None
    for grid in (scan, source):
        if not (np.isfinite(grid.affine).all() and np.linalg.matrix_rank(grid.affine[:3, :3]) == 3):
            raise InputError(
                f"{source.name}: {_subject(grid, source)} has an affine that is singular or not "
                f"finite. {_remedy(grid, source)}"
            )
    if (
        has_same_shape
        and _max_displacement(scan.affine, source.affine, scan.shape) < _TOLERANCE_VOXELS
    ):
        return None
    _check_units(scan, source)
    if placeholders := [grid for grid in (scan, source) if _is_placeholder(grid)]:
        if len(placeholders) == 2 and has_same_shape and _differ_only_by_default(scan, source):
            return None
        if not _share_coordinates(scan, source):
            raise InputError(
                f"{source.name}: {_subject(placeholders[-1], source)} was saved without its "
                f"position and orientation, and the affines differ: {_describe(source)} here, and "
                f"{_describe(scan)} in the scan. {_remedy(placeholders[-1], source)}"
            )
    for grid, other in ((scan, source), (source, scan)):
        if _has_ambiguous_forms(grid, other):
            raise InputError(
                f"{source.name}: {_subject(grid, source)} has an sform and a qform that disagree, "
                "and programs differ in which they use. Copy the right one over the other, as "
                "`fslorient -copysform2qform` or `-copyqform2sform` does."
            )
    return np.linalg.solve(source.affine, scan.affine)


def _subject(culprit: Grid, source: Grid) -> str:
    return "it" if culprit is source else culprit.name


def _remedy(culprit: Grid, source: Grid) -> str:
    return (
        f"Save {_subject(culprit, source)} with the affine of the image that it was made from. Or, "
        "if this file matches the scan voxel for voxel, give it as .npy or .mat."
    )


def _describe(grid: Grid) -> str:
    sizes = " × ".join(f"{x:.3g}" for x in voxel_sizes(grid.affine))
    origin = ", ".join(f"{x + 0:.4g}" for x in grid.affine[:3, 3])
    return f"voxels of {sizes} mm from ({origin})"


def _corners(shape: tuple[int, ...]) -> Float[np.ndarray, "8 3"]:
    """The outer corners of a grid, in voxel coordinates."""
    return np.array(list(itertools.product(*((-0.5, n - 0.5) for n in spatial_shape(shape)))))


def _max_displacement(
    affine: Float[np.ndarray, "4 4"], other: Float[np.ndarray, "4 4"], shape: tuple[int, ...]
) -> float:
    """The largest distance, in voxels, between where two affines put a point of the grid."""
    corners = _corners(shape)
    return float(np.abs(apply_affine(np.linalg.solve(affine, other), corners) - corners).max())


def _check_units(scan: Grid, source: Grid) -> None:
    """An unstated unit is taken as mm, unless the other file shows that it may not be."""
    for unspecified, other in ((scan, source), (source, scan)):
        if unspecified.mm_per_unit is None and other.mm_per_unit not in (None, 1):
            raise InputError(
                f"{source.name}: {_subject(unspecified, source)} states no unit of length, while "
                f"the other file's is the {other.header.get_xyzt_units()[0]}. Set xyzt_units in "
                "its header."
            )


def _starts_at_origin(affine: Float[np.ndarray, "4 4"]) -> bool:
    """Whether the first voxel is at the origin, with indices counted from 0 or from 1."""
    origin = np.linalg.inv(affine)[:3, 3]
    return bool(np.isin(origin.round(3), (0, -1)).all())


def _is_placeholder(grid: Grid) -> bool:
    """Whether the affine is one that programs make up from a voxel size alone.

    They put either the first voxel or, as nibabel does, the centre at the origin. A scan at the
    isocentre is centred too, but its header says that a scanner placed it.
    """
    axes = grid.affine[:3, :3]
    # A file of one slice may have its images on the third axis, and be centred among them too.
    shapes = np.array([spatial_shape(x) for x in (grid.shape, grid.header.get_data_shape())])
    off_centre = np.abs(np.linalg.inv(grid.affine)[:3, 3] - (shapes - 1) / 2)
    is_centred = (off_centre < 0.501).all(axis=1).any()
    is_diagonal = np.allclose(axes, np.diag(np.diag(axes)))
    return _starts_at_origin(grid.affine) or (is_centred and is_diagonal and grid.space != _SCANNER)


def _have_same_directions(first: Grid, second: Grid) -> bool:
    directions = [grid.affine[:3, :3] / voxel_sizes(grid.affine) for grid in (first, second)]
    return np.allclose(directions[0], directions[1], atol=1e-3)


def _differ_only_by_default(first: Grid, second: Grid) -> bool:
    """Whether two placeholders agree in their axes, and in the voxel size if both give one."""
    is_long = np.array(spatial_shape(first.shape)) > 1
    sizes = [voxel_sizes(grid.stated_affine)[is_long] for grid in (first, second)]
    has_default_size = any(np.allclose(size, 1) for size in sizes)
    return _have_same_directions(first, second) and (
        has_default_size or np.allclose(sizes[0], sizes[1], rtol=1e-3)
    )


def _share_coordinates(first: Grid, second: Grid) -> bool:
    """Whether one grid is the other resampled or reoriented, so that a placeholder can be used.

    The two then cover one field of view. Centred grids do so whichever way their axes point, so
    for those it shows nothing about a flip.
    """
    grids = (first, second)
    corners = [apply_affine(grid.affine, _corners(grid.shape)) for grid in grids]
    edges = [np.array([points.min(axis=0), points.max(axis=0)]) for points in corners]
    tolerance_mm = np.max([np.abs(grid.affine[:3, :3]).max(axis=1) for grid in grids], axis=0)
    if sorted(long_axes(first.shape)) == sorted(long_axes(second.shape)):
        tolerance_mm *= _TOLERANCE_VOXELS
    return bool((np.abs(edges[0] - edges[1]) <= tolerance_mm).all()) and (
        _have_same_directions(first, second) or any(_starts_at_origin(x.affine) for x in grids)
    )


def _has_ambiguous_forms(grid: Grid, other: Grid) -> bool:
    """Whether the qform places `grid` elsewhere than the sform does, and may be the one meant."""
    sform, sform_code = grid.header.get_sform(coded=True)
    qform, qform_code = grid.header.get_qform(coded=True)
    if not (sform_code and qform_code) or _starts_at_origin(qform):
        return False
    directions = sform[:3, :3] / voxel_sizes(sform)
    is_sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3)
    # A qform cannot hold a shear, so it then agrees only at the first voxel.
    if _max_displacement(sform, qform, (1,) if is_sheared else grid.shape) < 0.5:
        return False
    # Registration leaves the scanner's qform and writes an aligned sform. But if the other file
    # lies on the qform's grid, it may have been drawn in a program that reads only that.
    is_registered = (qform_code, sform_code) == (_SCANNER, _ALIGNED)
    return not is_registered or _max_displacement(qform, other.stated_affine, grid.shape) < 0.5

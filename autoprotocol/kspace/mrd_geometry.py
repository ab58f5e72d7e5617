"""Where an ISMRMRD file's samples lie in k-space, and its slice in the patient."""

import numpy as np
from ismrmrd.xsd import encodingSpaceType as Space
from ismrmrd.xsd import encodingType
from jaxtyping import Float, Int, Shaped
from nibabel import Nifti1Header

from autoprotocol.errors import InputError
from autoprotocol.images import scanner_header

_DIRECTIONS = ("read_dir", "phase_dir", "slice_dir")
_TOLERANCES = {"position": 0.1, "patient_table_position": 0.1} | dict.fromkeys(_DIRECTIONS, 1e-3)
_SIEMENS_CENTRE_LINE = 5  # the `user` counter in which siemens_to_ismrmrd keeps it
_USE_NPZ = "Turn one slice of it into the .npz layout of docs/dce.md."


def matrix_of(space: Space) -> tuple[int, int]:
    """The voxels along the readout and along the phase encoding."""
    return space.matrixSize.x, space.matrixSize.y


def kept_samples(head: np.void) -> slice:
    """The samples of one readout that are not to be discarded."""
    stop = int(head["number_of_samples"]) - int(head["discard_post"])
    return slice(int(head["discard_pre"]), max(stop, 0))


def check_one_plane(heads: Shaped[np.ndarray, " readout"]) -> None:
    """Refuse readouts that do not all come from the same plane and field of view."""
    for name, tolerance in _TOLERANCES.items():
        spread = np.ptp(heads[name], axis=0).max()
        if not spread <= tolerance:
            raise InputError(
                f"the readouts of one slice differ in {name} by {spread:.3g}, but may by "
                f"{tolerance:g}. Give each plane its own slice counter."
            )


def trajectory(
    encoding: encodingType, rows: Shaped[np.ndarray, " readout"], is_siemens: bool, purpose: str
) -> tuple[Float[np.ndarray, "readout sample 2"], Space]:
    """Locate the kept samples in k-space.

    Args:
        encoding: The one that the readouts refer to.
        rows: Readouts that keep the same number of samples.
        is_siemens: Whether a Siemens scanner made them.
        purpose: "imaging" or "calibration", for messages.

    Returns:
        k in cycles per field of view, and the encoding space that has this field of view.
    """
    heads = rows["head"]
    if encoding.encodedSpace.matrixSize.z > 1 or np.ptp(heads["idx"]["kspace_encode_step_2"]):
        raise InputError(f"its {purpose} readouts are encoded in 3D. {_USE_NPZ}")
    multiband = getattr(encoding.parallelImaging, "multiband", None)
    if multiband is not None and multiband.multiband_factor > 1:
        raise InputError(f"it excites {multiband.multiband_factor} slices at once. {_USE_NPZ}")
    if heads["trajectory_dimensions"][0]:
        return _stored_trajectory(encoding, rows), encoding.reconSpace
    if encoding.trajectory.value != "cartesian":
        raise InputError(f"its {encoding.trajectory.value} readouts have no trajectory. Add it.")
    # An oversampled Cartesian readout is fitted whole, since the body may reach into its margin.
    return _cartesian_trajectory(encoding, heads, is_siemens, purpose), encoding.encodedSpace


def _stored_trajectory(
    encoding: encodingType, rows: Shaped[np.ndarray, " readout"]
) -> Float[np.ndarray, "readout sample 2"]:
    dimensions = rows["head"]["trajectory_dimensions"][0]
    points = np.array(
        [row["traj"].reshape(-1, dimensions)[kept_samples(row["head"])] for row in rows]
    )
    if dimensions < 2:
        raise InputError("its trajectory has one dimension. Give kx and ky.")
    # A third column holds zeros, density weights or kz, and only kz can be negative.
    if dimensions > 2 and points[..., 2].min() < -1e-3 * np.abs(points[..., :2]).max():
        raise InputError(f"its trajectory leaves the plane, along kz. {_USE_NPZ}")
    points = points[..., :2]
    if np.abs(points).max() >= 0.75:
        return points
    encoded_mm, recon_mm = (
        space.fieldOfView_mm.x / space.matrixSize.x
        for space in (encoding.encodedSpace, encoding.reconSpace)
    )
    if recon_mm < 0.99 * encoded_mm:
        raise InputError(
            f"its trajectory is in cycles per voxel, but voxels have {encoded_mm:.3g} mm in "
            f"encodedSpace and {recon_mm:.3g} mm in reconSpace. Give it in cycles over "
            "reconSpace's field of view."
        )
    return points * matrix_of(encoding.reconSpace)


def _cartesian_trajectory(
    encoding: encodingType, heads: Shaped[np.ndarray, " readout"], is_siemens: bool, purpose: str
) -> Int[np.ndarray, "readout sample 2"]:
    counters = heads["idx"]
    # A Siemens reference scan numbers its lines from 0, about a centre that the header lacks.
    centre = counters["user"][:, _SIEMENS_CENTRE_LINE].astype(int)
    if not (is_siemens and centre.all()):
        limits = encoding.encodingLimits.kspace_encoding_step_1
        if limits is None:
            raise InputError("its encodingLimits lack kspace_encoding_step_1. Add its center.")
        centre = limits.center
    lines = counters["kspace_encode_step_1"].astype(int) - centre
    kept = kept_samples(heads[0])
    starts = heads["discard_pre"].astype(int) - heads["center_sample"]
    k_read = starts[:, None] + np.arange(kept.stop - kept.start)
    axes = {"center_sample": k_read, "the center of kspace_encoding_step_1": lines}
    for (name, k), size in zip(axes.items(), matrix_of(encoding.encodedSpace)):
        if not -size / 2 - 1 <= k.min() < 0 < k.max() <= size / 2 + 1:
            raise InputError(
                f"its {purpose} readouts run from k = {k.min()} to {k.max()}, but must cross 0 and "
                f"stay within ±{size // 2}. Correct {name}, or encodedSpace's matrix."
            )
    return np.stack(np.broadcast_arrays(k_read, lines[:, None]), axis=-1)


def field_of_view_ratio(imaging: Space, calibration: Space) -> Float[np.ndarray, " 2"]:
    """The factors from cycles per calibration field of view to cycles per imaging one."""
    wanted, covered = (
        np.array([space.fieldOfView_mm.x, space.fieldOfView_mm.y])
        for space in (imaging, calibration)
    )
    if np.array_equal(wanted, covered):
        return np.ones(2)
    if not (wanted.all() and (covered >= 0.99 * wanted).all()):
        raise InputError(
            f"its calibration readouts cover {covered[0]:g} by {covered[1]:g} mm, but its images "
            f"{wanted[0]:g} by {wanted[1]:g} mm. Calibrate over at least the images' field of view."
        )
    return wanted / covered


def nifti_header(head: np.void, space: Space) -> Nifti1Header | None:
    """The geometry of the images, or None if a direction or the field of view is left at zero."""
    axes = np.column_stack([head[name] for name in _DIRECTIONS]).astype(float)
    view = space.fieldOfView_mm
    view_mm = np.array([view.x, view.y, view.z])
    if not (axes.any(axis=0).all() and view_mm.all()):
        return None
    if not np.allclose(axes.T @ axes, np.eye(3), atol=1e-2):
        raise InputError(
            f"read_dir, phase_dir and slice_dir are {axes.T.round(3).tolist()}. Give three "
            "perpendicular unit vectors."
        )
    counts = np.array([*matrix_of(space), 1])
    affine = np.eye(4)
    affine[:3, :3] = axes * view_mm / counts
    affine[:3, 3] = head["position"] - affine[:3, :3] @ (counts // 2)
    return scanner_header(affine)

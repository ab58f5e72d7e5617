"""One 2D slice of an ISMRMRD file: which readouts are used, and their samples."""

from pathlib import Path

import h5py
import ismrmrd
import numpy as np
from ismrmrd.xsd import ismrmrdHeader
from jaxtyping import Bool, Complex, Float, Shaped

from autoprotocol.errors import InputError
from autoprotocol.images.reading import reading
from autoprotocol.images.sizes import MAX_DEFLATE_RATIO, check_array, check_count
from autoprotocol.kspace import mrd_frames, mrd_geometry
from autoprotocol.kspace.raw import MAX_COILS, Calibration, Raw

_IGNORED = (
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    ismrmrd.ACQ_IS_PHASE_STABILIZATION,
)
_REFUSED = {
    "read in reverse, as in EPI. Correct them, and use the .npz layout of docs/dce.md": (
        ismrmrd.ACQ_IS_REVERSE,
    ),
    "compressed. Convert the scan again without compression": range(
        ismrmrd.ACQ_COMPRESSION1, ismrmrd.ACQ_COMPRESSION4 + 1
    ),
    "flagged in bits 32 to 52, which ISMRMRD does not define. Clear those bits": range(
        ismrmrd.ACQ_IS_PHASE_STABILIZATION + 1, ismrmrd.ACQ_COMPRESSION1
    ),
}
_CONSTANT_FIELDS = (
    "encoding_space_ref",
    "active_channels",
    "channel_mask",
    "trajectory_dimensions",
    "sample_time_us",
)


class SliceError(InputError):
    """A file has several slices and none was chosen, or it lacks the chosen one."""


def read_ismrmrd(path: Path, slice_index: int | None) -> Raw:
    """Read one slice, with its noise whitened.

    Args:
        path: An HDF5 file with the group "dataset".
        slice_index: A value of the `slice` counter. None if the file has only one.

    Raises:
        InputError: The file is damaged or too large, or does not hold a 2D dynamic scan.
    """
    with reading(path, "ISMRMRD file", "Convert it again."):
        with h5py.File(path) as file:
            xml = file["dataset/xml"]
            table = file["dataset/data"]
            for dataset in (xml, table):
                check_array(
                    path, dataset.shape, dataset.dtype.itemsize, max_ratio=MAX_DEFLATE_RATIO
                )
            # The samples fill nearly all of the file, and are copied twice.
            check_array(path, [path.stat().st_size // 8], 8, working_itemsize=16)
            header = ismrmrd.xsd.CreateFromDocument(xml[0])
            rows = table[:]  # asked for one field, h5py still reads the samples, and leaks them
        heads = rows["head"]
        sizes = heads["number_of_samples"].astype(np.int64) * heads["active_channels"]
        check_count(path, int(sizes.sum()))
        try:
            return _raw(header, rows[_is_in_slice(heads, slice_index)])
        except InputError as error:
            raise type(error)(f"{path}: {error}") from None


def _is_in_slice(
    heads: Shaped[np.ndarray, " readout"], slice_index: int | None
) -> Bool[np.ndarray, " readout"]:
    """Mark the noise scans, and the imaging and calibration readouts of one slice."""
    is_noise = _flagged(heads, ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    is_signal = ~is_noise & ~_flagged(heads, *_IGNORED)
    slices = np.unique(heads["idx"]["slice"][is_signal & ~_only_calibrates(heads)]).tolist()
    if not slices:
        raise InputError(
            "it has no imaging readouts. Convert the scan itself, not its adjustment or noise scan."
        )
    if slice_index is None and len(slices) == 1:
        slice_index = slices[0]
    if slice_index not in slices:
        raise SliceError(f"its slices are {slices}.")
    return is_noise | is_signal & (heads["idx"]["slice"] == slice_index)


def _raw(header: ismrmrdHeader, rows: Shaped[np.ndarray, " readout"]) -> Raw:
    is_noise = _flagged(rows["head"], ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
    noise = rows[is_noise]
    rows = rows[~is_noise]
    for reason, flags in _REFUSED.items():
        if count := _flagged(rows["head"], *flags).sum():
            raise InputError(f"{count:,} of its readouts are {reason}.")
    mrd_geometry.check_one_plane(rows["head"])
    vendor = getattr(header.acquisitionSystemInformation, "systemVendor", None)
    is_siemens = "siemens" in str(vendor).lower()

    imaging = rows[~_only_calibrates(rows["head"])]
    kspace, trajectory, space = _readouts(header, imaging, is_siemens, "imaging")
    frame, recorded = mrd_frames.frames(header, imaging["head"], is_siemens)
    whitening = _whitening(noise, imaging["head"][0], is_siemens)

    calibration = None
    if len(reference := _calibration_rows(rows)):
        if not _same_coils(reference["head"], imaging["head"][0]).all():
            raise InputError(
                "its calibration readouts have other coils than its imaging readouts. Drop them, "
                "or calibrate with the same coils."
            )
        samples, points, reference_space = _readouts(header, reference, is_siemens, "calibration")
        points = points * mrd_geometry.field_of_view_ratio(space, reference_space)
        calibration = Calibration(whitening @ samples, points)
    return Raw(
        whitening @ kspace,
        trajectory,
        frame,
        mrd_geometry.matrix_of(space),
        recorded,
        header=mrd_geometry.nifti_header(imaging["head"][0], space),
        calibration=calibration,
    )


def _calibration_rows(rows: Shaped[np.ndarray, " readout"]) -> Shaped[np.ndarray, " calibration"]:
    """The separate calibration readouts of one contrast, and the imaging lines that join them."""
    heads = rows["head"]
    counters = heads["idx"]
    is_separate = _only_calibrates(heads)
    if not is_separate.any():
        return rows[:0]
    first = heads[is_separate][0]
    is_same_contrast = heads["encoding_space_ref"] == first["encoding_space_ref"]
    for counter in ("contrast", "set", "phase"):
        is_same_contrast &= counters[counter] == first["idx"][counter]
    is_separate &= is_same_contrast
    # Lines of other frames would differ in contrast from their neighbours, and so alias.
    lines = counters["kspace_encode_step_1"]
    fills_gap = (
        is_same_contrast
        & _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
        & np.isin(counters["repetition"], counters["repetition"][is_separate])
        & ~np.isin(lines, lines[is_separate])
    )
    return rows[is_separate | fills_gap]


def _readouts(
    header: ismrmrdHeader, rows: Shaped[np.ndarray, " readout"], is_siemens: bool, purpose: str
) -> tuple[
    Complex[np.ndarray, "readout coil sample"],
    Float[np.ndarray, "readout sample 2"],
    mrd_geometry.Space,
]:
    """The samples, their trajectory, and the encoding space that it refers to."""
    heads = rows["head"]
    samples = [_samples(row, is_siemens) for row in rows]
    fields = {name: heads[name] for name in _CONSTANT_FIELDS}
    fields["the number of samples kept"] = np.array([x.shape[1] for x in samples])
    for name, values in fields.items():
        if (values != values[0]).any():
            raise InputError(
                f"its {purpose} readouts differ in {name}. Keep those of one scan, and flag or "
                "drop the rest."
            )
    index = heads["encoding_space_ref"][0]
    if index >= len(header.encoding):
        raise InputError(
            f"its {purpose} readouts have encoding_space_ref {index}, but the header's last "
            f"encoding is {len(header.encoding) - 1}. Add that encoding."
        )
    trajectory, space = mrd_geometry.trajectory(header.encoding[index], rows, is_siemens, purpose)
    return np.array(samples), trajectory, space


def _whitening(
    noise: Shaped[np.ndarray, " readout"], first: np.void, is_siemens: bool
) -> Complex[np.ndarray, "coil coil"]:
    """The prewhitening matrix, from the noise scans with the coils of the readout `first`."""
    channels = int(first["active_channels"])
    if channels > MAX_COILS:
        raise InputError(f"it declares {channels:,} coils. Compress them to at most {MAX_COILS:,}.")
    noise = noise[_same_coils(noise["head"], first)]
    if not len(noise):
        return np.eye(channels, dtype=np.complex64)
    samples = np.hstack([_samples(row, is_siemens) for row in noise]).astype(complex)
    if not np.isfinite(samples).all() or np.linalg.matrix_rank(samples) < channels:
        raise InputError(
            f"its {samples.shape[1]:,} noise samples do not give the covariance of {channels} "
            "coils. Drop the noise scans, or any coil that has no signal."
        )
    factor = np.linalg.cholesky(samples @ samples.conj().T)
    return np.linalg.inv(factor / np.linalg.norm(factor)).astype(np.complex64)


def _samples(row: np.void, is_siemens: bool) -> Complex[np.ndarray, "coil sample"]:
    """One readout without its discarded samples, in the convention exp(-2πi k·r)."""
    head = row["head"]
    shape = (head["active_channels"], head["number_of_samples"])
    samples = row["data"].view(np.complex64).reshape(shape)[:, mrd_geometry.kept_samples(head)]
    # Siemens stores exp(+2πi k·r), and its converter copies the samples unchanged.
    return samples.conj() if is_siemens else samples


def _same_coils(
    heads: Shaped[np.ndarray, " readout"], first: np.void
) -> Bool[np.ndarray, " readout"]:
    """Mark the readouts with the coils of `first`. A `channel_mask` of zeros is unstated."""
    masks = heads["channel_mask"]
    is_stated = masks.any(axis=1) & first["channel_mask"].any()
    differs = is_stated & (masks != first["channel_mask"]).any(axis=1)
    return (heads["active_channels"] == first["active_channels"]) & ~differs


def _only_calibrates(heads: Shaped[np.ndarray, " readout"]) -> Bool[np.ndarray, " readout"]:
    also_images = _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING)
    return _flagged(heads, ismrmrd.ACQ_IS_PARALLEL_CALIBRATION) & ~also_images


def _flagged(heads: Shaped[np.ndarray, " readout"], *flags: int) -> Bool[np.ndarray, " readout"]:
    return heads["flags"] & np.uint64(sum(1 << flag - 1 for flag in flags)) > 0

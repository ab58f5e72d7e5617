"""One 2D slice of an ISMRMRD file."""

from pathlib import Path
from typing import Any

import h5py
import ismrmrd
import numpy as np
from nibabel import Nifti1Header

from autoprotocol.dce.raw import Raw, Recorded
from autoprotocol.errors import InputError
from autoprotocol.images import check_count, scanner_header

_NOT_IMAGING = (
    ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    ismrmrd.ACQ_IS_PARALLEL_CALIBRATION,
    ismrmrd.ACQ_IS_NAVIGATION_DATA,
    ismrmrd.ACQ_IS_PHASECORR_DATA,
    ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA,
)
_SIEMENS_TICK_S = 2.5e-3  # the format itself gives its time stamps no unit


def read_ismrmrd(path: Path, slice_index: int | None) -> Raw:
    try:
        with h5py.File(path) as file:
            header = ismrmrd.xsd.CreateFromDocument(file["dataset/xml"][0])
            check_count("too large", path.stat().st_size // 8)
            rows = file["dataset/data"][:]
        return _raw(header, rows, slice_index)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"{path}: not a readable ISMRMRD file ({error}). Convert it again."
        ) from None


def _raw(header: Any, rows: np.ndarray, slice_index: int | None) -> Raw:
    noise = rows[_flagged(rows, ismrmrd.ACQ_IS_NOISE_MEASUREMENT)]
    rows = rows[~_flagged(rows, *_NOT_IMAGING)]
    slices = np.unique(rows["head"]["idx"]["slice"]).tolist()
    if slice_index not in slices and (slice_index is not None or len(slices) > 1):
        raise InputError(f"its slices are {slices}. Pick one with --slice.")
    rows = rows[rows["head"]["idx"]["slice"] == (slice_index or slices[0])]
    head, encoding = rows["head"], header.encoding[0]
    if np.ptp(head["idx"]["kspace_encode_step_2"]) or _flagged(rows, ismrmrd.ACQ_IS_REVERSE).any():
        raise InputError(
            "it is encoded in 3D or read in both directions. Turn one slice of it into the .npz "
            "layout of docs/dce.md."
        )
    first = head[0]
    kept = slice(first["discard_pre"], first["number_of_samples"] - first["discard_post"])
    kspace = np.array([_samples(row)[:, kept] for row in rows])
    if len(noise):
        samples = np.hstack([_samples(row) for row in noise])
        factor = np.linalg.cholesky(samples @ samples.conj().T)
        kspace = np.linalg.inv(factor / np.linalg.norm(factor)).astype(np.complex64) @ kspace

    # An oversampled Cartesian readout is fitted whole, since the body may reach into its margin.
    space = encoding.reconSpace if first["trajectory_dimensions"] else encoding.encodedSpace
    matrix = (space.matrixSize.x, space.matrixSize.y)
    if first["trajectory_dimensions"]:
        trajectory = np.stack(rows["traj"]).reshape(len(rows), first["number_of_samples"], -1)
        trajectory = trajectory[..., :2] * (
            matrix if np.abs(trajectory[..., :2]).max() < 0.75 else 1
        )
    elif encoding.trajectory.value == "cartesian":
        along = np.arange(first["number_of_samples"]) - head["center_sample"][:, None].astype(int)
        lines = head["idx"]["kspace_encode_step_1"].astype(int)[:, None]
        lines -= encoding.encodingLimits.kspace_encoding_step_1.center
        trajectory = np.stack(np.broadcast_arrays(along, lines), axis=-1)
    else:
        raise InputError(f"its {encoding.trajectory.value} readouts have no trajectory. Add it.")
    frame, recorded = _frames(header, head)
    return Raw(kspace, trajectory[:, kept], frame, matrix, recorded, None, _geometry(first, space))


def _frames(header: Any, head: np.ndarray) -> tuple[np.ndarray, Recorded]:
    """A frame is one repetition of one contrast, and a contrast has its own flip angle."""
    counters = np.column_stack([head["idx"]["contrast"], head["idx"]["repetition"]])
    _, starts, frame = np.unique(counters, axis=0, return_index=True, return_inverse=True)
    frame, contrasts = starts.argsort().argsort()[frame.ravel()], counters[np.sort(starts), 0]
    sequence, system = header.sequenceParameters, header.acquisitionSystemInformation
    flips, trs = (getattr(sequence, key, None) or [] for key in ("flipAngle_deg", "TR"))
    if contrasts.max() >= len(flips) > 0:
        raise InputError(
            f"it has {contrasts.max() + 1} contrasts but {len(flips)} flip angles. Keep one echo, "
            "and give each contrast's angle in the header."
        )
    ticks = np.bincount(frame, head["acquisition_time_stamp"]) / np.bincount(frame)
    is_timed = "siemens" in str(getattr(system, "systemVendor", "")).lower() and np.ptp(ticks)
    return frame, Recorded(
        (ticks - ticks[0]) * _SIEMENS_TICK_S if is_timed else None,
        np.array(flips)[contrasts] if flips else None,
        trs[0] / 1000 if len(set(trs)) == 1 else None,
    )


def _geometry(first: Any, space: Any) -> Nifti1Header | None:
    axes = np.column_stack([first[key] for key in ("read_dir", "phase_dir", "slice_dir")])
    counts, view = np.array([space.matrixSize.x, space.matrixSize.y, 1]), space.fieldOfView_mm
    affine = np.eye(4)
    affine[:3, :3] = axes * np.array([view.x, view.y, view.z]) / counts
    affine[:3, 3] = first["position"] - affine[:3, :3] @ (counts // 2)
    return scanner_header(affine) if np.linalg.det(affine) else None


def _flagged(rows: np.ndarray, *flags: int) -> np.ndarray:
    return rows["head"]["flags"] & np.uint64(sum(1 << flag - 1 for flag in flags)) > 0


def _samples(row: Any) -> np.ndarray:
    return row["data"].view(np.complex64).reshape(row["head"]["active_channels"], -1)

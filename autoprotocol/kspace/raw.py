"""Raw data as a list of readouts, and the NumPy file that holds one."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Shaped
from nibabel import Nifti1Header

from autoprotocol.errors import InputError
from autoprotocol.images.reading import reading
from autoprotocol.images.sizes import MAX_DEFLATE_RATIO, check_array, npy_header
from autoprotocol.kspace import coils
from autoprotocol.kspace.encoding import Frame, KSpace

MAX_MATRIX = 1024
MAX_FRAMES = 1000
MAX_COILS = 1024


class Recorded(NamedTuple):
    """What a file records of its protocol. What it lacks is None."""

    time_s: Float[np.ndarray, " frame"] | None = None
    flip_deg: Float[np.ndarray, " frame"] | None = None
    tr_s: float | None = None


class Calibration(NamedTuple):
    """Readouts that serve only to estimate coil sensitivities, in the units of `Raw`."""

    kspace: Complex[np.ndarray, "readout coil sample"]
    trajectory: Float[np.ndarray, "readout sample 2"]


class Raw(NamedTuple):
    """The readouts of one slice."""

    kspace: Complex[np.ndarray, "readout coil sample"]
    """The samples, with white noise."""
    trajectory: Float[np.ndarray, "readout sample 2"]
    """k along the rows and the columns, in cycles per field of view."""
    frame: Shaped[np.ndarray, " readout"]
    """Each readout's frame, from 0."""
    matrix: tuple[int, ...]
    """The images' rows and columns."""
    recorded: Recorded
    """The frames' times and flip angles, and TR."""
    coils: Complex[np.ndarray, "coil row column"] | None = None
    """The sensitivities, if the file gives them."""
    header: Nifti1Header | None = None
    """The images' geometry, if the file gives it."""
    calibration: Calibration | None = None
    """Separate readouts for the sensitivities, if there are any."""

    def checked(self, name: str) -> Raw:
        """Check the shapes and values, and return self.

        Args:
            name: The file's name, for messages.
        """

        def require(condition: object, message: str) -> None:
            if not condition:
                raise InputError(f"{name}: {message}")

        kspace, trajectory, frame, matrix = self[:4]
        require(kspace.ndim == 3 and kspace.size, "kspace must be (readout, coil, sample).")
        readouts, channels, samples = kspace.shape
        shapes = {"trajectory": (readouts, samples, 2), "frame": (readouts,)}
        shapes |= {} if self.coils is None else {"coils": (channels, *matrix)}
        for key, shape in shapes.items():
            actual = getattr(self, key).shape
            require(actual == shape, f"{key} has the shape {actual}, but must have {shape}.")
        for key in ("kspace", *shapes):
            require(np.isfinite(getattr(self, key)).all(), f"{key} holds a NaN or an infinity.")
        require(kspace.any(), "kspace is all zeros.")
        require(
            channels <= MAX_COILS,
            f"kspace has {channels:,} coils, but the limit is {MAX_COILS:,}. Order its axes as "
            "(readout, coil, sample).",
        )
        if self.calibration is not None:
            require(
                all(np.isfinite(x).all() and x.any() for x in self.calibration),
                "its calibration readouts are all zeros, or hold a NaN or an infinity.",
            )
        require(
            len(matrix) == 2 and min(matrix) >= 8 and max(matrix) <= MAX_MATRIX,
            f"the matrix is {matrix}. Give two sizes from 8 to {MAX_MATRIX}.",
        )
        require(
            np.array_equal(used := np.unique(frame), range(len(used))),
            "frames must be numbered from 0, with none left out.",
        )
        k_max = np.abs(trajectory / matrix).max()
        require(
            0.25 < k_max < 0.75,
            f"the trajectory reaches {np.abs(trajectory).max():.3g}, where this matrix needs about "
            f"{max(matrix) / 2:g}. Give it in cycles over the field of view.",
        )
        return self

    def encoding(self, flip_deg: Float[np.ndarray, " frame"]) -> KSpace:
        """Compress the coils, and estimate their sensitivities unless they are given.

        Args:
            flip_deg: Each frame's flip angle. Frames with the last angle are pooled for the
                estimate.
        """
        frames = [
            self._pooled(self.kspace[is_in_frame], self.trajectory[is_in_frame])
            for is_in_frame in self.frame == np.arange(len(flip_deg))[:, None]
        ]
        mixing = coils.compression(frames)

        def compressed(frame: Frame) -> Frame:
            return frame._replace(samples=(mixing @ frame.samples).astype(np.complex64))

        frames = [compressed(x) for x in frames]
        same_contrast = [x for x, flip in zip(frames, flip_deg) if flip == flip_deg[-1]]
        pooled = Frame(*(np.hstack(x) for x in zip(*same_contrast)))
        if self.coils is not None:
            mask = coils.outline(coils.coil_images(pooled, self.matrix)) & self.coils.any(axis=0)
            return KSpace(frames, np.tensordot(mixing, self.coils, 1), mask)
        if self.calibration is None:
            return KSpace(frames, *coils.self_calibrated(pooled, self.matrix))
        calibration = compressed(self._pooled(*self.calibration))
        return KSpace(frames, *coils.separately_calibrated(calibration, pooled, self.matrix))

    def _pooled(
        self,
        kspace: Complex[np.ndarray, "readout coil sample"],
        trajectory: Float[np.ndarray, "readout sample 2"],
    ) -> Frame:
        radians = trajectory * (2 * np.pi / np.array(self.matrix))
        return Frame(np.hstack(list(kspace)), radians.reshape(-1, 2).T)


def read_npz(path: Path) -> Raw:
    """Read the arrays that docs/dce.md lists. `Raw.checked` checks their shapes and values.

    Args:
        path: A NumPy .npz file.
    """
    with reading(path, ".npz file"):
        with np.load(path, allow_pickle=False) as file:
            _check_declared_sizes(path, file.zip)
            arrays = dict(file)
        if missing := [key for key in Raw._fields[:4] if key not in arrays]:
            raise InputError(f"{path}: it has no array called {missing[0]!r}. See docs/dce.md.")
        kspace, trajectory, frame, matrix = (arrays.pop(key) for key in Raw._fields[:4])
        time_s, flip_deg, tr_s = (arrays.pop(key, None) for key in Recorded._fields)
        recorded = Recorded(time_s, flip_deg, None if tr_s is None else float(tr_s.item()))
        raw = Raw(
            kspace.astype(np.complex64),
            trajectory.astype(float, casting="same_kind"),
            frame.astype(float),
            tuple(int(n) for n in matrix.ravel()),
            recorded,
            arrays.pop("coils").astype(np.complex64) if "coils" in arrays else None,
        )
    if arrays:
        known = ", ".join((*Raw._fields[:4], *Recorded._fields, "coils"))
        raise InputError(f"{path}: {next(iter(arrays))} is none of {known}. Rename or drop it.")
    return raw


def _check_declared_sizes(path: Path, archive: zipfile.ZipFile) -> None:
    """Check each array by its header, with room for a copy of 8 bytes a value."""
    for name in archive.namelist():
        with archive.open(name) as stream:
            check_array(path, *npy_header(stream), max_ratio=MAX_DEFLATE_RATIO, working_itemsize=8)

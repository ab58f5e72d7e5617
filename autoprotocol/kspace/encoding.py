"""The linear map from images to data: the identity, or coils and a Fourier transform."""

import threading
import typing
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Complex, Float, Int
from scipy import fft
from scipy.ndimage import gaussian_filter

_ACCURACY = 1e-3


class Encoding(typing.Protocol):
    """A linear map A from real images to the measured data y.

    Attributes:
        mask: The voxels that the images hold, on the full grid.
        observations: How many real numbers y has.
        diagonal: The diagonal of AᵀA.
    """

    mask: Bool[np.ndarray, "*grid"]
    observations: int
    diagonal: Float[np.ndarray, "frame voxel"]

    def misfit(
        self,
        images: Float[np.ndarray, "frame voxel"],
        frames: range | Int[np.ndarray, " frame"],
        with_data: bool = True,
    ) -> tuple[Float[np.ndarray, " frame"], Float[np.ndarray, "frame voxel"]]:
        """Compare images x with the data.

        Args:
            images: One image for each of `frames`.
            frames: Their indices.
            with_data: If false, y is taken as 0, which gives the normal operator AᵀA.

        Returns:
            For each frame, |Ax - y|² and the gradient of half that, Aᵀ(Ax - y).
        """

    def density_compensated(
        self, maps: Float[np.ndarray, "*batch voxel"], power: float
    ) -> Float[np.ndarray, "*batch voxel"]:
        """Divide each spatial frequency by this power of its relative sampling density.

        Args:
            maps: Real values in the mask's voxels.
            power: 1 compensates fully, and 0.5 gives a symmetric preconditioner's factor.
        """


class Images:
    """The `Encoding` of data that are already images: A is the identity."""

    def __init__(
        self, images: Float[np.ndarray, "frame voxel"], mask: Bool[np.ndarray, "*grid"]
    ) -> None:
        self._images = images
        self.mask = mask
        self.observations = images.size
        self.diagonal = np.broadcast_to(np.float32(1), images.shape)

    def misfit(
        self,
        images: Float[np.ndarray, "frame voxel"],
        frames: range | Int[np.ndarray, " frame"],
        with_data: bool = True,
    ) -> tuple[Float[np.ndarray, " frame"], Float[np.ndarray, "frame voxel"]]:
        residual = images - self._images[frames] if with_data else images
        return np.square(residual).sum(axis=1, dtype=float), residual

    def density_compensated(
        self, maps: Float[np.ndarray, "*batch voxel"], power: float
    ) -> Float[np.ndarray, "*batch voxel"]:
        return maps


class Frame(typing.NamedTuple):
    """The k-space samples of one image."""

    samples: Complex[np.ndarray, "coil point"]
    points: Float[np.ndarray, "2 point"]
    """Their k, in radians per voxel."""


def fourier(points: Float[np.ndarray, "2 point"], shape: tuple[int, ...], coils: int) -> typing.Any:
    """Plan the nonuniform Fourier transform y = Σ x·exp(-i k·r).

    Args:
        points: k in radians per voxel.
        shape: The images' rows and columns. Voxel (rows // 2, columns // 2) has r = 0.
        coils: How many images are transformed at once.

    Returns:
        A FINUFFT plan, with `execute` and `execute_adjoint`.
    """
    import finufft  # of the dce extra, which images do not need

    plan = finufft.Plan(2, shape, coils, _ACCURACY, -1, "complex64", nthreads=1, upsampfac=1.25)
    plan.setpts(*np.ascontiguousarray(points, np.float32))
    return plan


def density(
    points: Float[np.ndarray, "2 point"], shape: tuple[int, ...]
) -> Float[np.ndarray, "row column"]:
    """The smoothed number of points in each cell of k-space, with k = 0 at index 0."""
    cells = np.round(points.T / (2 * np.pi) * shape).astype(int)
    counts = np.bincount(np.ravel_multi_index(cells.T, shape, "wrap"), minlength=np.prod(shape))
    return gaussian_filter(counts.reshape(shape).astype(np.float32), 0.8, mode="wrap")


class KSpace:
    """The `Encoding` of a 2D scan with several coils.

    Args:
        frames: The data.
        coils: The sensitivities. They hold the object's phase, so its images are real.
        mask: The voxels that may have a signal.
    """

    def __init__(
        self,
        frames: Sequence[Frame],
        coils: Complex[np.ndarray, "coil row column"],
        mask: Bool[np.ndarray, "row column"],
    ) -> None:
        self.frames = frames
        self.mask = mask
        self._per_thread = threading.local()
        self.coils = np.ascontiguousarray(coils * mask, np.complex64)
        self._conjugates = self.coils.conj()
        self.observations = 2 * sum(x.samples.size for x in frames)
        counts = np.array([x.points.shape[1] for x in frames], np.float32)
        self.diagonal = np.outer(counts, np.sum(np.abs(self.coils) ** 2, axis=0)[mask])
        sampled = sum(density(x.points, mask.shape) / n for x, n in zip(frames, counts))
        # A real image ties each point of k-space to its opposite.
        relative_density = (
            (sampled + np.roll(np.flip(sampled), 1, (0, 1))) * mask.size / len(frames) / 2
        )
        self._relative_density = np.maximum(relative_density, 0.7)[
            :, : mask.shape[1] // 2 + 1
        ].astype(np.float32)

    def misfit(
        self,
        images: Float[np.ndarray, "frame voxel"],
        frames: range | Int[np.ndarray, " frame"],
        with_data: bool = True,
    ) -> tuple[Float[np.ndarray, " frame"], Float[np.ndarray, "frame voxel"]]:
        # A plan holds its own work space, so threads cannot share one.
        if not hasattr(self._per_thread, "plans"):
            self._per_thread.plans = [
                fourier(x.points, self.mask.shape, len(x.samples)) for x in self.frames
            ]
        squares = np.empty(len(images))
        image_gradient = np.empty_like(images)
        for index, (image, frame) in enumerate(zip(self.on_grid(images), frames)):
            plan = self._per_thread.plans[frame]
            coil_images = self.coils * image
            residual = plan.execute(coil_images).reshape(len(coil_images), -1)
            if with_data:
                residual -= self.frames[frame].samples
            squares[index] = np.square(residual.view(np.float32)).sum(dtype=float)
            coil_images = plan.execute_adjoint(residual, out=coil_images)
            coil_images *= self._conjugates
            image_gradient[index] = coil_images.sum(axis=0).real[self.mask]
        return squares, image_gradient

    def density_compensated(
        self, maps: Float[np.ndarray, "*batch voxel"], power: float
    ) -> Float[np.ndarray, "*batch voxel"]:
        spectra = fft.rfft2(self.on_grid(maps)) * self._relative_density**-power
        return fft.irfft2(spectra, self.mask.shape)[..., self.mask]

    def on_grid(
        self, maps: Float[np.ndarray, "*batch voxel"]
    ) -> Float[np.ndarray, "*batch row column"]:
        """Put the mask's voxels on the full grid, with 0 elsewhere."""
        full = np.zeros((*maps.shape[:-1], *self.mask.shape), np.float32)
        full[..., self.mask] = maps
        return full

"""How well parameter values explain a voxel's signals."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import Simulator
from autoprotocol.forward.model import Model
from autoprotocol.forward.noise import RicianNoise
from autoprotocol.schedule.record import Schedule


def one_scale(images: int) -> Float[np.ndarray, "image 1"]:
    """All images share an unknown M0."""
    return np.ones((images, 1), np.float32)


def usual_scales(model: Model, schedule: Schedule) -> Float[np.ndarray, "image 1"] | None:
    """No scale if M0 is known, and otherwise one for all images."""
    return None if model.m0_known else one_scale(schedule.images)


class Likelihood:
    """Gaussian noise about the Rician mean, after each unknown scale is fitted.

    Args:
        model: What is simulated.
        simulate: From the values of `model.varying` to signals divided by M0.
        scales: A 1 for the unknown scale that each image has. None if the signals are divided by a
            known M0.
    """

    def __init__(
        self, model: Model, simulate: Simulator, scales: Float[np.ndarray, "image scale"] | None
    ) -> None:
        self.model = model
        self.simulate = simulate
        self.scales = scales

    def observations(self, voxels: Voxels) -> int:
        """The number of images, less one for each fitted scale."""
        return voxels.signals.shape[1] - (0 if self.scales is None else self.scales.shape[1])

    def fitted(
        self, values: Mapping[str, np.ndarray], voxels: Voxels
    ) -> tuple[Float[np.ndarray, "... voxel image"], Float[np.ndarray, "... voxel"]]:
        """The magnitudes that values of shape (..., voxel) predict, and their mean fitted scale."""
        given = self.model.prior.clipped({**voxels.known, **values})
        arrays = np.broadcast_arrays(*given.values())
        clean = self.simulate({name: x.ravel() for name, x in zip(given, arrays)})
        expected = RicianNoise(voxels.noise[:, None]).mean(clean.reshape(*arrays[0].shape, -1))
        if self.scales is None:
            return expected, np.ones(arrays[0].shape, np.float32)
        energy = np.einsum("...i,is->...s", expected * expected, self.scales)
        overlap = np.einsum("...i,is->...s", expected * voxels.signals, self.scales)
        expected *= np.einsum("...s,is->...i", overlap / energy, self.scales)
        return expected, overlap.sum(axis=-1) / energy.sum(axis=-1)

    def misfit(
        self, values: Mapping[str, np.ndarray], voxels: Voxels
    ) -> tuple[Float[np.ndarray, " voxel"], Float[np.ndarray, " voxel"]]:
        """The RMS of each voxel's residuals, in the signals' unit, and its fitted scale."""
        residuals, scale = self.fitted(values, voxels)
        residuals -= voxels.signals
        return np.sqrt(np.einsum("vi,vi->v", residuals, residuals) / residuals.shape[1]), scale

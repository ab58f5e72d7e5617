"""How well parameter values explain a voxel's signals."""

from collections.abc import Mapping

import numpy as np

from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import Simulator
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule


def one_scale(images: int) -> np.ndarray:
    """All images share an unknown M0."""
    return np.ones((images, 1), np.float32)


def usual_scales(model: Model, schedule: Schedule) -> np.ndarray | None:
    return None if model.m0_known else one_scale(schedule.images)


class Likelihood:
    """Gaussian noise about a magnitude's mean, after each unknown scale is fitted.

    `scales` is (image, scale), with a 1 for the scale that each image has. Without it they are over
    a known M0.
    """

    def __init__(self, model: Model, simulate: Simulator, scales: np.ndarray | None) -> None:
        self.model, self.simulate, self.scales = model, simulate, scales

    def observations(self, voxels: Voxels) -> int:
        return voxels.signals.shape[1] - (0 if self.scales is None else self.scales.shape[1])

    def fitted(
        self, values: Mapping[str, np.ndarray], voxels: Voxels
    ) -> tuple[np.ndarray, np.ndarray]:
        """The signals that these values give, and their mean scale. Values are (..., voxel)."""
        given = {**voxels.known, **values}
        arrays = np.broadcast_arrays(*given.values())
        expected = self.simulate({name: x.ravel() for name, x in zip(given, arrays)})
        expected = np.square(expected, out=expected).reshape(*arrays[0].shape, -1)
        expected += voxels.noise[:, None] ** 2
        if self.scales is None:
            return np.sqrt(expected, out=expected), np.ones(arrays[0].shape, np.float32)
        energy = np.einsum("...i,is->...s", expected, self.scales)
        np.sqrt(expected, out=expected)
        overlap = np.einsum("...i,is->...s", expected * voxels.signals, self.scales)
        expected *= np.einsum("...s,is->...i", overlap / energy, self.scales)
        return expected, overlap.sum(axis=-1) / energy.sum(axis=-1)

    def misfit(
        self, values: Mapping[str, np.ndarray], voxels: Voxels
    ) -> tuple[np.ndarray, np.ndarray]:
        """The RMS over the images, in the signals' unit, and the fitted scale."""
        fitted, scale = self.fitted(values, voxels)
        fitted -= voxels.signals
        return np.sqrt(np.einsum("vi,vi->v", fitted, fitted) / fitted.shape[1]), scale

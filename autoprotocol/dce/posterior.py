"""The posterior of all unknowns, given each voxel's model and the noise."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit

from autoprotocol.dce import tissue
from autoprotocol.dce.kinetics import DELAY, LONGEST_DELAY_S
from autoprotocol.dce.smoothness import Smoothness
from autoprotocol.dce.tissue import N_INPUT, N_TISSUE, Setting, Unknowns
from autoprotocol.inference.langevin import logit_log_jacobian
from autoprotocol.kspace.encoding import Encoding

_BATCHES = 3
_DELAY_LOGIT = 2 * 1.5 / LONGEST_DELAY_S  # the scale of the delay's prior, 1.5 s


class Posterior(NamedTuple):
    """The density of the input functions' and all voxels' parameters."""

    setting: Setting
    encoding: Encoding
    smoothness: Smoothness
    range_prior_weight: float
    """The weight of `voxel_prior`. It is below 1 with a spatial prior, or the ranges would count
    once for every voxel.
    """
    is_free: Bool[np.ndarray, "parameter voxel"]
    """Whether each parameter is fitted, which defines each voxel's model."""
    variance: float
    """The noise variance of each real number of the data."""
    allowed: Bool[np.ndarray, " model"]
    """Whether each of `tissue.MODELS` may be chosen."""
    labels: Int[np.ndarray, " voxel"] | None
    """Voxels of one label above 0 share their model."""
    input_damping: float
    """Added to the scores' curvature, since the valley in which the voxels follow the input
    functions is curved.
    """
    damping: Float[np.ndarray, "parameter 1"] | float
    """Added to the logits' curvature, for voxels that are too dark to constrain them."""
    input_weight: float
    """The weight of the input functions' prior. A weight of 1 would be nothing against an error in
    their form that every voxel repeats.
    """
    has_estimated_coils: bool
    """Whether the encoding is k-space whose sensitivities the fit may correct."""

    def images(self, unknowns: Unknowns) -> Float[np.ndarray, "frame voxel"]:
        """The model's images."""
        return np.asarray(tissue.images(self.setting, self.is_free, unknowns))

    def unit_values(
        self, logits: Float[np.ndarray, "parameter voxel"]
    ) -> Float[np.ndarray, "parameter voxel"]:
        """All tissue parameters, free or fixed, on a scale from 0 to 1 across each range."""
        return np.where(self.is_free, expit(logits), self.setting.fixed_values)

    def misfit(self, unknowns: Unknowns) -> tuple[float, Float[np.ndarray, "frame voxel"]]:
        """The sum of squared residuals, and half its gradient with respect to the images."""
        images = self.images(unknowns)
        squares, image_gradient = self.encoding.misfit(images, range(len(images)))
        return float(squares.sum()), image_gradient

    def energy(self, unknowns: Unknowns) -> tuple[float, Float[np.ndarray, " unknown"]]:
        """The negative log density, and its gradient."""
        squares, image_gradient = self.misfit(unknowns)
        energy, gradient = self.with_priors(unknowns, image_gradient)
        return energy + squares / (2 * self.variance), gradient

    def with_priors(
        self, unknowns: Unknowns, image_gradient: Float[np.ndarray, "frame voxel"]
    ) -> tuple[float, Float[np.ndarray, " unknown"]]:
        """The priors' energy, and the total energy's gradient, given the gradient from `misfit`."""
        scores, logits = unknowns
        likelihood_gradient = tissue.images_vjp(
            self.setting, self.is_free, unknowns, image_gradient
        )
        energy, smoothness_gradient, _ = self.smoothness(logits, self.is_free)
        voxel_energy, voxel_gradient, _ = self.voxel_prior(logits)
        energy += voxel_energy.sum(dtype=float)
        energy += self.input_weight * float(scores @ scores) / 2
        gradient = Unknowns(self.input_weight * scores, smoothness_gradient + voxel_gradient).flat
        return energy, gradient + Unknowns(
            *map(np.asarray, likelihood_gradient)
        ).flat / self.variance

    def voxel_prior(
        self, logits: Float[np.ndarray, "parameter voxel"]
    ) -> Float[np.ndarray, "3 parameter voxel"]:
        """The energy of each voxel's own prior, its gradient and a safe curvature, stacked.

        Each parameter is uniform in its range, but the delay has a Cauchy prior about 0. The data
        cannot tell a later input from a delay in every voxel, and this settles it. Its heavy tails
        hardly shrink a real delay.
        """
        terms = -np.array(logit_log_jacobian(logits))
        spread = _DELAY_LOGIT**2 + logits[DELAY] ** 2
        terms[:, DELAY] += [np.log(spread), 2 * logits[DELAY] / spread, 2 / spread]
        return np.float32(self.range_prior_weight) * terms

    def jacobian(
        self, unknowns: Unknowns, parameters: range
    ) -> Float[np.ndarray, "parameter frame voxel"]:
        """The images' derivatives with respect to some parameters.

        Args:
            unknowns: Where to take them.
            parameters: Indices that count the `N_INPUT` scores and then the `N_TISSUE` unit values.
        """
        unit_values = self.unit_values(unknowns.logits)
        directions = np.eye(N_INPUT + N_TISSUE, dtype=np.float32)[parameters]
        return np.array(
            [tissue.images_jvp(self.setting, unknowns.scores, unit_values, x) for x in directions]
        )


class Minibatches:
    """Unbiased gradients from a third of the frames and the others' stored gradients (SAGA)."""

    def __init__(self, posterior: Posterior, start: Unknowns, rng: np.random.Generator) -> None:
        self._posterior = posterior
        self._rng = rng
        self._latest = posterior.misfit(start)[1]

    def gradient(self, unknowns: Unknowns) -> Float[np.ndarray, " unknown"]:
        """An estimate of the energy's gradient, from a new random choice of frames."""
        # One of each three consecutive frames, since those carry much the same information.
        frames = np.arange(0, len(self._latest), _BATCHES)
        frames += self._rng.integers(_BATCHES, size=len(frames))
        frames = frames[frames < len(self._latest)]
        images = self._posterior.images(unknowns)[frames]
        fresh = self._posterior.encoding.misfit(images, frames)[1]
        estimate = self._latest.copy()
        estimate[frames] += _BATCHES * (fresh - estimate[frames])
        self._latest[frames] = fresh
        return self._posterior.with_priors(unknowns, estimate)[1]

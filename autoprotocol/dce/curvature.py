"""The posterior's Gauss-Newton Hessian at a point, and a preconditioner for it."""

import numpy as np
from jaxtyping import Float
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from autoprotocol.dce.posterior import Posterior
from autoprotocol.dce.tissue import N_INPUT, N_TISSUE, Unknowns
from autoprotocol.inference.langevin import Dense


class Curvature:
    """The Hessian H at `unknowns`, and a preconditioner L·Lᵀ ≈ H⁻¹.

    L whitens each voxel's parameters, compensates for the sampling density in k-space, and moves
    the voxels together with the input functions. Vectors are laid out as in `Unknowns.flat`.
    """

    def __init__(self, posterior: Posterior, unknowns: Unknowns) -> None:
        self._posterior = posterior
        self._encoding = posterior.encoding
        logits = unknowns.logits
        jacobian = posterior.jacobian(unknowns, range(N_INPUT + N_TISSUE)) / posterior.variance**0.5
        self._input_jacobian, self._tissue_jacobian = np.split(jacobian, [N_INPUT])
        self._tissue_jacobian *= (posterior.is_free * expit(logits) * expit(-logits))[:, None]
        self._majorizer = posterior.smoothness(logits, posterior.is_free)[2]
        self._prior_curvature = posterior.voxel_prior(logits)[2] + posterior.damping
        self._input_prior_curvature = posterior.input_weight + posterior.input_damping

        weighted = (
            (self._tissue_jacobian * self._encoding.diagonal).transpose(2, 0, 1).astype(float)
        )
        data_hessian = weighted @ self._tissue_jacobian.T
        smoothness_curvature = posterior.smoothness.diagonal(self._majorizer)
        self._voxel_factor = Dense.of(
            data_hessian
            + (self._prior_curvature + smoothness_curvature).T[..., None] * np.eye(N_TISSUE)
        )

        # All voxels constrain an input function that changes alone, so they must move with it.
        regularized = data_hessian + (self._prior_curvature + smoothness_curvature / 100).T[
            ..., None
        ] * np.eye(N_TISSUE)
        response = -np.linalg.solve(regularized, weighted @ self._input_jacobian.T).T
        self._voxel_response = np.ascontiguousarray(response, np.float32)
        directions = np.array(
            [self.with_voxel_response(x) for x in np.eye(N_INPUT, dtype=np.float32)]
        )
        curvatures, axes = np.linalg.eigh(
            directions @ np.array([self._hessian_product(x) for x in directions]).T
        )
        self._input_factor = axes / np.sqrt(np.maximum(curvatures, 1e-7 * curvatures[-1]))

    def newton_step(
        self, gradient: Float[np.ndarray, " unknown"], iterations: int, with_inputs: bool = True
    ) -> Float[np.ndarray, " unknown"]:
        """Solve H·step = -gradient by preconditioned conjugate gradients.

        Args:
            gradient: That of the energy.
            iterations: The most iterations to take.
            with_inputs: If false, the input functions stay fixed.
        """
        is_varied = (np.arange(len(gradient)) >= N_INPUT) | with_inputs
        matrix, inverse = (
            LinearOperator((len(gradient),) * 2, x, dtype=float)
            for x in (
                lambda x: is_varied * self._hessian_product(x),
                lambda x: self.apply(is_varied * self.apply_transpose(x)),
            )
        )
        return cg(
            matrix, -gradient.astype(float) * is_varied, rtol=1e-4, maxiter=iterations, M=inverse
        )[0]

    def with_voxel_response(
        self, scores: Float[np.ndarray, " input"]
    ) -> Float[np.ndarray, " unknown"]:
        """Extend a step of the input functions by the voxels' step that best keeps the images."""
        return Unknowns(scores, np.tensordot(scores, self._voxel_response, 1)).flat

    def apply(
        self, white: Float[np.ndarray, "*batch unknown"]
    ) -> Float[np.ndarray, "*batch unknown"]:
        """Multiply by L."""
        scores, logits = Unknowns.of(white)
        scores = (self._input_factor @ scores).astype(np.float32)
        logits = self._voxel_factor.apply(self._encoding.density_compensated(logits, 0.5).T).T
        logits += np.tensordot(scores, self._voxel_response, 1)
        return Unknowns(scores, logits).flat.reshape(white.shape)

    def apply_transpose(
        self, gradient: Float[np.ndarray, "*batch unknown"]
    ) -> Float[np.ndarray, "*batch unknown"]:
        """Multiply by Lᵀ."""
        scores, logits = Unknowns.of(gradient)
        scores = self._input_factor.T @ (scores + np.tensordot(self._voxel_response, logits, 2))
        logits = self._encoding.density_compensated(
            self._voxel_factor.apply_transpose(logits.T).T, 0.5
        )
        return Unknowns(scores, logits).flat.reshape(gradient.shape)

    def _hessian_product(
        self, step: Float[np.ndarray, " unknown"]
    ) -> Float[np.ndarray, " unknown"]:
        scores, logits = Unknowns.of(step)
        images = np.tensordot(scores, self._input_jacobian, 1) + np.einsum(
            "ptv,pv->tv", self._tissue_jacobian, logits
        )
        normal = self._encoding.misfit(images, range(len(images)), with_data=False)[1]
        prior_product = self._prior_curvature * logits + self._posterior.smoothness.hessian_product(
            self._majorizer, logits
        )
        return Unknowns(
            np.tensordot(self._input_jacobian, normal, 2) + self._input_prior_curvature * scores,
            np.einsum("ptv,tv->pv", self._tissue_jacobian, normal) + prior_product,
        ).flat.astype(float)

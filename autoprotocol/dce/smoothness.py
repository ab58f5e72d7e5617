"""An edge-preserving prior that neighbouring voxels are alike.

Its energy is Σ log(1 + |Δ|), summed over pairs of neighbours, where Δ holds each parameter's
difference divided by its typical difference. That is total variation for small differences. It is
nearly flat for an edge, which therefore keeps its height. One norm for all parameters makes the
maps share their edges.
"""

import copy
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.special import expit

from autoprotocol.dce.kinetics import RANGES

# Parameters that scale with the input function are compared by ratios, or the prior would bias
# that scale.
_TYPICAL_DIFFERENCES = {
    "proton_density": 0.2,
    "t1_s": 0.13,
    "ktrans_per_min": 0.2,
    "ve": 0.2,
    "delay_s": 1.0,
    "vp": 0.35,
    "arterial_fraction": 0.1,
}
_FRACTIONS = ("ve", "vp")
_LOG_OFFSET = 0.01
_STRENGTH = 3.0
_ROUNDING = 0.3
_EDGE = 3.0
_NO_EDGE = 1e4
_DIFFUSION_STEPS = 20
_POOLED_VOXELS = 10


class Majorizer(NamedTuple):
    """A quadratic upper bound that touches the energy at the current point."""

    weights: Float[np.ndarray, "parameter pair"]
    """The weight of each squared difference between neighbours."""
    derivative: Float[np.ndarray, "parameter voxel"]
    """The derivative of each scaled value with respect to its logit."""


class Smoothness:
    """The spatial prior. It starts as total variation, which is convex and has no false minima.

    Args:
        mask: The voxels.
        strength: Scales the energy; 0 makes the voxels independent.
        labels: Voxels of different labels are not neighbours.
    """

    def __init__(
        self,
        mask: Bool[np.ndarray, "*grid"],
        strength: float,
        labels: Int[np.ndarray, " voxel"] | None,
    ) -> None:
        index = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, -1)
        pairs = []
        for axis in range(mask.ndim):
            rows = np.moveaxis(index, axis, 0)
            pairs.append(np.stack([rows[:-1].ravel(), rows[1:].ravel()]))
        ends = np.hstack(pairs)
        ends = ends[:, (ends >= 0).all(axis=0) & (strength > 0)]
        self._ends = ends if labels is None else ends[:, np.equal(*labels[ends])]
        self._strength = _STRENGTH * strength
        self._edge = _NO_EDGE
        count = self._ends.shape[1]
        first, second = (
            sparse.csr_array((np.ones(count, "f"), (x, np.arange(count))), (mask.sum(), count))
            for x in self._ends
        )
        self._incidence = first - second
        self._unsigned_incidence = first + second

    def keeping_edges(self) -> Smoothness:
        """A copy with the logarithmic energy, which preserves edges."""
        other = copy.copy(self)
        other._edge = _EDGE
        return other

    def __call__(
        self,
        logits: Float[np.ndarray, "parameter voxel"],
        is_free: Bool[np.ndarray, "parameter voxel"],
    ) -> tuple[float, Float[np.ndarray, "parameter voxel"], Majorizer]:
        """The energy, its gradient with respect to the logits, and its majorizer."""
        scaled, derivative = _scaled_values(logits)
        linked, steps, norms = self._differences(scaled, is_free)
        energy = self._strength * self._edge * np.log1p(norms / self._edge).sum(dtype=float)
        weights = linked * (self._strength / (norms * (1 + norms / self._edge)))
        gradient = derivative * (self._incidence @ (weights * steps).T).T
        return float(energy), gradient, Majorizer(weights, derivative)

    def hessian_product(
        self, majorizer: Majorizer, step: Float[np.ndarray, "parameter voxel"]
    ) -> Float[np.ndarray, "parameter voxel"]:
        """The majorizer's Hessian times a step of the logits."""
        steps = self._pair_differences(majorizer.derivative * step)
        return majorizer.derivative * (self._incidence @ (majorizer.weights * steps).T).T

    def diagonal(self, majorizer: Majorizer) -> Float[np.ndarray, "parameter voxel"]:
        """The diagonal of the majorizer's Hessian."""
        return majorizer.derivative**2 * (self._unsigned_incidence @ majorizer.weights.T).T

    def pooled(
        self,
        values: Float[np.ndarray, "*batch voxel"],
        logits: Float[np.ndarray, "parameter voxel"],
        is_free: Bool[np.ndarray, "parameter voxel"],
        estimates: Float[np.ndarray, "quantity voxel"],
        variances: Float[np.ndarray, "quantity voxel"],
    ) -> Float[np.ndarray, "*batch voxel"]:
        """Sum values over about ten neighbours, by a diffusion that stops at edges.

        Args:
            values: What to sum.
            logits: The current maps. An unusually large difference in them is an edge.
            is_free: Whether each parameter is fitted.
            estimates: Further quantities, each from one voxel alone, in which to look for edges.
            variances: Their variances, by which their differences are judged.
        """
        norms = self._differences(_scaled_values(logits)[0], is_free)[2]
        if not norms.size:
            return values
        z_scores = self._pair_differences(estimates) / np.sqrt(variances[:, self._ends].sum(axis=1))
        conductance = 1 / self._unsigned_incidence.sum(1).max()
        for steps in (norms, np.sqrt(_ROUNDING**2 + np.sum(z_scores**2, axis=0))):
            conductance = conductance / (1 + (steps / (2 * np.median(steps))) ** 4)
        laplacian = (self._incidence * (0.8 * conductance)) @ self._incidence.T
        rows = values.reshape(-1, values.shape[-1]).T
        for _ in range(_DIFFUSION_STEPS):
            rows = rows - laplacian @ rows
        return _POOLED_VOXELS * rows.T.reshape(values.shape)

    def _differences(
        self,
        scaled: Float[np.ndarray, "parameter voxel"],
        is_free: Bool[np.ndarray, "parameter voxel"],
    ) -> tuple[
        Bool[np.ndarray, "parameter pair"],
        Float[np.ndarray, "parameter pair"],
        Float[np.ndarray, " pair"],
    ]:
        """Whether both voxels of a pair have each parameter, those differences, and their norm."""
        linked = np.logical_and(*(is_free.take(x, axis=1) for x in self._ends))
        steps = linked * self._pair_differences(scaled)
        return linked, steps, np.sqrt(_ROUNDING**2 + np.einsum("pe,pe->e", steps, steps))

    def _pair_differences(
        self, values: Float[np.ndarray, "quantity voxel"]
    ) -> Float[np.ndarray, "quantity pair"]:
        return values.take(self._ends[0], axis=1) - values.take(self._ends[1], axis=1)


def _scaled_values(
    logits: Float[np.ndarray, "parameter voxel"],
) -> tuple[Float[np.ndarray, "parameter voxel"], Float[np.ndarray, "parameter voxel"]]:
    """The parameters in units of their typical differences, and the derivative of that."""
    scaled = expit(logits)
    derivative = scaled * (1 - scaled)
    for row, derivative_row, (name, prior) in zip(scaled, derivative, RANGES.items()):
        span = np.log(prior.high / prior.low) if prior.kind == "log" else prior.width
        if name in _FRACTIONS:
            derivative_row /= row + _LOG_OFFSET
            row[:] = np.log(row + _LOG_OFFSET)
        row *= span / _TYPICAL_DIFFERENCES[name]
        derivative_row *= span / _TYPICAL_DIFFERENCES[name]
    return scaled, derivative

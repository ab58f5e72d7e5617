"""Voxels as least-squares problems in the prior's unit box, for the solvers of `inference`."""

import functools
from collections.abc import Mapping
from typing import Literal

import numpy as np
from jaxtyping import Float

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.model import Model
from autoprotocol.inference.curvature import curvature_covariance
from autoprotocol.inference.least_squares import (
    Gaussian,
    Linearization,
    Points,
    Scalars,
    by_differences,
)

_ROUNDING = 1e-6  # of a signal, in float32
_OUTSIDE_SD = 2.5  # beyond the box by more than this, a voxel is flagged
_MIN_MAP_ERROR = 1e-4  # of its range
_MIN_FORMULA_MAP_ERROR = 2e-3  # a curved valley that is any narrower stalls the fit
_FLAT = 1e-6  # times a range's precision: enough to keep the matrices regular
_FORMULA_STEP = 1e-6


class Box:
    """The axes of the prior's unit box that a fit solves for."""

    def __init__(self, model: Model) -> None:
        self.prior = model.prior
        self.names = model.unknowns

    def points(self, values: Mapping[str, np.ndarray]) -> Float[np.ndarray, "*voxel unknown"]:
        """Map values by name, in the scenario's units, to the box."""
        return self.prior.to_unit(values, self.names)

    def values(self, points: Float[np.ndarray, "*voxel unknown"]) -> Arrays:
        """Invert `points`."""
        return self.prior.from_unit(points, self.names)

    def gradient(self, name: str, points: Points, known: Arrays) -> Points:
        """Of a formula, in its own unit, with respect to the points."""
        steps = np.where(points > 0.5, -_FORMULA_STEP, _FORMULA_STEP)
        size = len(self.names)
        trials = points + np.eye(size + 1, size)[:, None] * steps
        computed = self.evaluate([name], trials, known)[name]
        return (computed[:-1] - computed[-1]).T / steps

    def evaluate(
        self, names: list[str], points: Float[np.ndarray, "... voxel unknown"], known: Arrays
    ) -> Arrays:
        """Any quantities at these points, each of shape (..., voxel), given the known maps."""
        computed = self.prior.evaluate(self.prior.clipped(known) | self.values(points), names)
        return {name: np.broadcast_to(x, points.shape[:-1]) for name, x in computed.items()}


class Problem:
    """The likelihood and the prior of some voxels.

    Attributes:
        linearize: The images' residuals in units of the noise, and then those of any known maps of
            formulas. Known maps of the unknowns themselves are part of `prior`.
        observations: How many of each voxel's residuals are independent.
    """

    def __init__(self, likelihood: Likelihood, voxels: Voxels) -> None:
        self.model = likelihood.model
        self.voxels = voxels
        self.box = Box(self.model)
        formula_maps = [x for x in self.model.measurements if x.name not in self.box.names]
        # Correlated errors cannot be split between the residuals and the prior.
        self._residual_maps = self.model.measurements if formula_maps else ()
        self.observations = likelihood.observations(voxels) + len(self._residual_maps)

        def residuals(points: np.ndarray, which: np.ndarray) -> np.ndarray:
            selected = voxels.of(which)
            fitted, _ = likelihood.fitted(self.box.values(points), selected)
            fitted -= selected.signals
            fitted /= selected.noise[:, None]
            if not self._residual_maps:
                return fitted
            return np.concatenate([fitted, self._map_residuals(points, selected.known)], axis=-1)

        # Rounding then adds a hundredth to the prior's precision.
        step = float(np.clip(10 * _ROUNDING / self.model.noise, 1e-3, 2e-2))
        self.linearize = by_differences(residuals, step)
        self._curvature = functools.partial(curvature_covariance, residuals, step)

    def prior(self, ranges: Literal["gaussian", "exact", "none"] = "gaussian") -> Gaussian:
        """Each voxel's prior over the unknowns, given its known maps.

        What a table or a mixture draws is always a Gaussian with its mean and its covariance.

        Args:
            ranges: What an independent range adds to the box's bounds: a Gaussian of its variance,
                its own density, or nothing.
        """
        model = self.model
        mean, covariance = model.prior.moments()
        joint = np.linalg.inv(covariance)
        axes = [model.varying.index(name) for name in self.box.names]
        precision = joint[np.ix_(axes, axes)]
        flat_kinds = {
            "gaussian": (),
            "exact": ("uniform", "log"),
            "none": ("uniform", "log", "normal"),
        }
        for i, name in enumerate(self.box.names):
            if model.priors[name].kind in flat_kinds[ranges]:
                precision[i, i] *= _FLAT
        count = len(self.voxels.noise)
        natural = np.tile(precision @ mean[axes], (count, 1))  # the precision times the mean
        for name in (x for x in model.prior.correlated if x not in self.box.names):
            axis = model.varying.index(name)
            deviation = model.priors[name].coordinate(self.voxels.known[name]) - mean[axis]
            natural -= deviation[:, None] * joint[axis, axes]
        precision = np.tile(precision, (count, 1, 1))
        if model.inexact_maps and not self._residual_maps:
            self._add_maps(precision, natural)
        return Gaussian(np.linalg.solve(precision, natural[..., None])[..., 0], precision)

    def estimate(
        self, fit: Linearization, extras: Arrays | None = None, weights: Scalars | float = 1
    ) -> Estimate:
        """Report the fit's points, with the posterior's RMS distance from them as sd.

        The posterior is the linearized one, widened where it curves. `weights` are those that
        `fit` was weighted by.
        """
        prior = self.prior()
        posterior = fit.posterior(prior)
        covariance = np.linalg.inv(posterior.precision)
        linear_sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        covariance += self._curvature(fit.x, covariance, weights)
        variance = np.diagonal(covariance, axis1=1, axis2=2)
        bias = posterior.mean - fit.x
        value = self.values(fit.x)
        sd = {
            name: unit_sd * self.model.priors[name].derivative(value[name])
            for name, unit_sd in zip(self.box.names, np.sqrt(variance + bias**2).T)
        }
        for name in self.model.derived:
            gradient = self.box.gradient(name, fit.x, self.voxels.known)
            target_variance = np.vecdot(gradient, np.matvec(covariance, gradient))
            sd[name] = np.sqrt(target_variance + np.vecdot(gradient, bias) ** 2)
        from_middle = fit.unconstrained_optimum(prior) - 0.5
        is_outside = np.abs(from_middle) - 0.5 > _OUTSIDE_SD * linear_sd
        outside = dict(zip(self.box.names, np.where(is_outside, np.sign(from_middle), 0).T))
        return Estimate(value, sd, outside, extras)

    def values(self, points: Float[np.ndarray, "... voxel unknown"]) -> Arrays:
        """The unknowns and the targets at these points, each of shape (..., voxel)."""
        priors = self.model.priors
        derived = self.box.evaluate(list(self.model.derived), points, self.voxels.known)
        clipped = {name: x.clip(priors[name].low, priors[name].high) for name, x in derived.items()}
        return self.box.values(points) | clipped

    def _add_maps(self, precision: np.ndarray, natural: np.ndarray) -> None:
        """Multiply a Gaussian, in place, by the likelihood of the known maps of the unknowns."""
        maps = self.model.inexact_maps
        axes = np.array([self.box.names.index(known.name) for known in maps])
        measured = self.model.prior.to_unit(self.voxels.known, [known.name for known in maps])
        errors = np.empty(measured.shape)
        for i, known in enumerate(maps):
            marginal = self.model.priors[known.name]
            near = np.clip(self.voxels.known[known.name], marginal.low, marginal.high)
            errors[:, i] = np.maximum(known.sd(near) / marginal.derivative(near), _MIN_MAP_ERROR)
        added = np.linalg.inv(self.model.error_correlation) / errors[:, None] / errors[..., None]
        precision[:, axes[:, None], axes] += added
        natural[:, axes] += np.matvec(added, measured)

    def _map_residuals(self, points: np.ndarray, known: Arrays) -> np.ndarray:
        computed = self.box.evaluate([x.name for x in self._residual_maps], points, known)
        standardized = []
        for known_map in self._residual_maps:
            name = known_map.name
            marginal = self.model.priors[name]
            near = np.clip(known[name], marginal.low, marginal.high)
            error = np.maximum(known_map.sd(near), _MIN_FORMULA_MAP_ERROR * marginal.width)
            standardized.append((computed[name] - known[name]) / error)
        return np.stack(standardized, axis=-1) @ self.model.error_whitening.T

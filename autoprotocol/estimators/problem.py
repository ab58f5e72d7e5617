"""Voxels as problems in the unit box, for the solvers of `inference`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.batches import Arrays
from autoprotocol.forward.model import Model, Prior
from autoprotocol.inference.least_squares import Gaussian, Linearization, by_differences

_ROUNDING = 1e-6  # of a signal, in float32
_CLEARLY_SD = 2.5
_LEAST_ERROR = 1e-4  # of a known map, over its range


class Box:
    """An axis for each estimated parameter and nuisance. That of a log range is logarithmic."""

    def __init__(self, model: Model) -> None:
        self.names = (*model.estimate, *model.nuisances)
        self.priors = [model.priors[name] for name in self.names]

    def points(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.column_stack([p.place(values[n]) for n, p in zip(self.names, self.priors)])

    def values(self, points: np.ndarray) -> Arrays:
        columns = np.moveaxis(points, -1, 0)
        return {name: p.at(x) for name, p, x in zip(self.names, self.priors, columns)}


class Problem:
    def __init__(self, likelihood: Likelihood, voxels: Voxels) -> None:
        self.model, self.voxels, self.box = likelihood.model, voxels, Box(likelihood.model)

        def residuals(points: np.ndarray, which: np.ndarray) -> np.ndarray:
            own = voxels.of(which)
            fitted, _ = likelihood.fitted(self.box.values(points), own)
            fitted -= own.signals
            fitted /= own.noise[:, None]
            return fitted

        # Rounding then adds a hundredth to what the ranges alone say.
        step = float(np.clip(10 * _ROUNDING / self.model.noise, 1e-3, 2e-2))
        self.linearize = by_differences(residuals, step)

    def prior(self, ranges: Literal["gaussian", "exact", "none"] = "gaussian") -> Gaussian:
        """The known maps, times each range: as a Gaussian of its variance, or as it is drawn."""
        shape = (len(self.voxels.noise), len(self.box.names))
        centres, sds = np.transpose([_moments(prior) for prior in self.box.priors])
        is_normal = np.array([prior.kind == "normal" for prior in self.box.priors])
        is_kept = is_normal if ranges == "exact" else ranges == "gaussian"
        weights = sds**-2 * np.where(is_kept, 1, 1e-6)
        precision = np.tile(np.diag(weights), (shape[0], 1, 1))
        pull = np.tile(weights * centres, (shape[0], 1))
        if maps := [known for known in self.model.known if not known.is_exact]:
            axes = np.array([self.box.names.index(known.name) for known in maps])
            places, errors = np.empty((2, shape[0], len(maps)))
            for i, known in enumerate(maps):
                prior, value = self.box.priors[axes[i]], self.voxels.known[known.name]
                near = np.clip(value, prior.low, prior.high)
                places[:, i] = prior.place(near) + (value - near) / _slope(prior, near)
                errors[:, i] = np.maximum(known.sd(near) / _slope(prior, near), _LEAST_ERROR)
            own = np.linalg.inv(self.model.error_correlation) / errors[:, None] / errors[..., None]
            precision[:, axes[:, None], axes] += own
            pull[:, axes] += np.matvec(own, places)
        return Gaussian(np.linalg.solve(precision, pull[..., None])[..., 0], precision)

    def estimate(self, local: Linearization, extras: Arrays | None = None) -> Estimate:
        """The deviation is the linearized posterior's RMS distance from these points."""
        prior = self.prior()
        posterior = local.posterior(prior)
        variance = posterior.variance
        sds = np.sqrt(variance + (posterior.mean - local.x) ** 2)
        beyond = np.abs(local.unconstrained_optimum(prior) - 0.5) - 0.5
        value = self.box.values(local.x)
        sd = {
            name: x * _slope(prior, value[name])
            for name, prior, x in zip(self.box.names, self.box.priors, sds.T)
        }
        outside = dict(zip(self.box.names, (beyond > _CLEARLY_SD * np.sqrt(variance)).T))
        return Estimate(value, sd, outside, extras)


def _slope(prior: Prior, value: np.ndarray) -> np.ndarray | float:
    return value * np.log(prior.high / prior.low) if prior.kind == "log" else prior.width


def _moments(prior: Prior) -> tuple[float, float]:
    if prior.kind == "normal":
        return (prior.mean - prior.low) / prior.width, prior.spread / prior.width
    return 0.5, 12**-0.5

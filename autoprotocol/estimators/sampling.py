"""Each voxel's posterior, by Langevin dynamics."""

import math
from collections.abc import Mapping

import numpy as np

from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.problem import Problem
from autoprotocol.estimators.voxels import Estimate, Voxels
from autoprotocol.forward.model import Model
from autoprotocol.inference.diagnostics import summary
from autoprotocol.inference.langevin import chain, in_box, thinned
from autoprotocol.inference.least_squares import levenberg_marquardt

CHAINS, WARMUP, DRAWS = 4, 200, 2000
_MOST_KEPT = 500


def sampled_names(model: Model) -> list[str]:
    intervals = (name + end for name in model.estimate for end in ("_low", "_high"))
    return [*intervals, *_correlations(model), "r_hat", "ess"]


def langevin(
    likelihood: Likelihood, voxels: Voxels, start: Mapping[str, np.ndarray], effort: float
) -> Estimate:
    """An effort of 0 gives only the best fit."""
    problem, count = Problem(likelihood, voxels), len(voxels.noise)
    best, _ = levenberg_marquardt(problem.linearize, problem.box.points(start), problem.prior())
    fit = problem.estimate(best)
    if not effort:
        return fit
    rng, which = np.random.default_rng(voxels.place[0]), np.tile(np.arange(count), CHAINS)
    target = in_box(problem.linearize, problem.prior("exact"), which)
    points = np.clip(best.x[which], 1e-4, 1 - 1e-4)
    points += target(points).preconditioner.apply(rng.standard_normal(points.shape))
    positions = chain(target, np.clip(points, 1e-4, 1 - 1e-4), rng, math.ceil(WARMUP * effort**0.5))
    kept = np.array(list(thinned(positions, DRAWS * effort, _MOST_KEPT)[0]))
    draws = problem.values(kept.reshape(len(kept), CHAINS, count, -1).swapaxes(0, 1))

    model, found = likelihood.model, {name: summary(x) for name, x in draws.items()}
    extras = {
        f"{name}_{end}": getattr(found[name], end)
        for name in model.estimate
        for end in ("low", "high")
    }
    for name, pair in _correlations(model).items():
        size, rate = (
            (draws[x] - found[x].mean) / (draws[x].std(axis=(0, 1)) + 1e-30) for x in pair
        )
        extras[name] = (size * rate).mean(axis=(0, 1))
    extras["r_hat"] = np.max([found[name].r_hat for name in model.estimate], axis=0)
    extras["ess"] = np.min([found[name].ess for name in model.estimate], axis=0)
    value, sd = ({name: getattr(x, key) for name, x in found.items()} for key in ("mean", "sd"))
    return Estimate(value, sd, fit.outside, extras, best=fit.value)


def _correlations(model: Model) -> dict[str, tuple[str, str]]:
    """Of each pool's size with its rate, if both are unknown and one is asked for."""
    pairs = {f"{x.name}.correlation": (x.size_name, f"{x.name}.k_hz") for x in model.pools}
    reported = {*model.estimate, *model.nuisances}
    return {n: x for n, x in pairs.items() if reported >= {*x} and {*x} & {*model.estimate}}

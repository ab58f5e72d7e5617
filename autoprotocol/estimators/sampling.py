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

CHAINS = 4
WARMUP = 200
DRAWS = 2000
_MAX_KEPT = 500


def sampled_names(model: Model) -> list[str]:
    """The names of the maps that `langevin` gives as extras."""
    intervals = (name + end for name in model.estimate for end in ("_low", "_high"))
    return [*intervals, *_correlations(model), "r_hat", "ess"]


def langevin(
    likelihood: Likelihood, voxels: Voxels, start: Mapping[str, np.ndarray], effort: float
) -> Estimate:
    """Sample each voxel's posterior, in chains that start near its mode.

    A target that has a formula is computed for every draw, so its interval is not linearized.

    Args:
        likelihood: The forward model.
        voxels: What to fit.
        start: A first value of each of `model.unknowns`, of shape (voxel,).
        effort: Scales the length of the chains. At 0, only the mode is returned.
    """
    model = likelihood.model
    problem = Problem(likelihood, voxels)
    count = len(voxels.noise)
    best, _ = levenberg_marquardt(problem.linearize, problem.box.points(start), problem.prior())
    fit = problem.estimate(best)
    if not effort:
        return fit
    rng = np.random.default_rng(voxels.indices[0])
    voxel_of_chain = np.tile(np.arange(count), CHAINS)
    target = in_box(problem.linearize, problem.prior("exact"), voxel_of_chain)
    points = np.clip(best.x[voxel_of_chain], 1e-4, 1 - 1e-4)
    points += target(points).preconditioner.apply(rng.standard_normal(points.shape))
    positions = chain(target, np.clip(points, 1e-4, 1 - 1e-4), rng, math.ceil(WARMUP * effort**0.5))
    kept = np.array(list(thinned(positions, DRAWS * effort, _MAX_KEPT)[0]))
    draws = problem.values(kept.reshape(len(kept), CHAINS, count, -1).swapaxes(0, 1))

    summaries = {name: summary(x) for name, x in draws.items()}
    extras = {}
    for name in model.estimate:
        extras[f"{name}_low"] = summaries[name].low
        extras[f"{name}_high"] = summaries[name].high
    for name, pair in _correlations(model).items():
        size, rate = (
            (draws[x] - summaries[x].mean) / (draws[x].std(axis=(0, 1)) + 1e-30) for x in pair
        )
        extras[name] = (size * rate).mean(axis=(0, 1))
    extras["r_hat"] = np.max([summaries[name].r_hat for name in model.estimate], axis=0)
    extras["ess"] = np.min([summaries[name].ess for name in model.estimate], axis=0)
    value = {name: x.mean for name, x in summaries.items()}
    sd = {name: x.sd for name, x in summaries.items()}
    return Estimate(value, sd, fit.outside, extras, best=fit.value)


def _correlations(model: Model) -> dict[str, tuple[str, str]]:
    """Of each pool's size with its rate, if both are unknown and one is asked for."""
    pairs = {f"{x.name}.correlation": (x.size_name, f"{x.name}.k_hz") for x in model.pools}
    reported = {*model.estimate, *model.nuisances}
    return {n: x for n, x in pairs.items() if reported >= {*x} and {*x} & {*model.estimate}}

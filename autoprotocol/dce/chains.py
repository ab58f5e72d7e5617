"""One Markov chain: a descent from a random start to the mode, then Langevin dynamics."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.dce.curvature import Curvature
from autoprotocol.dce.descent import descend
from autoprotocol.dce.posterior import Minibatches, Posterior
from autoprotocol.dce.tissue import Unknowns
from autoprotocol.inference.langevin import Point, chain, stable_step, thinned

_WARMUP = 200
_STEPS = 1000
_KEPT = 100


class Draws(NamedTuple):
    """The samples of one chain."""

    scores: Float[np.ndarray, "draw input"]
    """The input functions' parameters, as standard scores."""
    unit_values: Float[np.ndarray, "draw parameter voxel"]
    """The tissue parameters, on a scale from 0 to 1 across each range."""
    posterior: Posterior
    """With the models and the coil sensitivities that the chain chose."""
    images: Float[np.ndarray, "frame voxel"]
    """The mean of the draws' images. The images of the mean draw fit worse, since the mean of a
    curved ridge lies off it.
    """


def run(
    posterior: Posterior,
    start: Unknowns,
    rng: np.random.Generator,
    effort: float,
    on_done: Callable[[float], None],
) -> Draws:
    """Find the mode, and sample about it.

    Args:
        posterior: The density to sample.
        start: Where the descent begins.
        rng: The chain's own random numbers.
        effort: Scales the number of Langevin steps.
        on_done: Called with the fraction of the work that is done.
    """
    posterior, mode = descend(posterior, start, lambda done: on_done(done / 2))
    curvature = Curvature(posterior, mode)
    batches = Minibatches(posterior, mode, rng)
    position = mode.flat[None].astype(float)
    step = stable_step(
        lambda x: Point(posterior.energy(Unknowns.of(x))[1][None], curvature), position, rng
    )
    positions = chain(
        lambda x: Point(batches.gradient(Unknowns.of(x))[None], curvature),
        position,
        rng,
        math.ceil(_WARMUP * effort),
        step,
    )
    positions, count = thinned(positions, _STEPS * effort, _KEPT)
    kept = []
    images = np.zeros(posterior.encoding.diagonal.shape, np.float32)
    for position in positions:
        scores, logits = Unknowns.of(position)
        kept.append((scores, posterior.unit_values(logits)))
        images += posterior.images(Unknowns(scores, logits)) / count
        on_done(0.5 + len(kept) / count / 2)
    scores, unit_values = map(np.array, zip(*kept))
    return Draws(scores, unit_values, posterior, images)

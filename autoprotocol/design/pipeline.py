"""From limits to a schedule: the search on the bound, then joint training."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx
from jax import Array

from autoprotocol.design.joint import train_jointly
from autoprotocol.design.search import search
from autoprotocol.design.space import Space
from autoprotocol.estimators.fitting import untrained
from autoprotocol.estimators.network import Network
from autoprotocol.forward.model import Model
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve, Progress

_COUNTS_TRIED = 4


class Design(NamedTuple):
    """A schedule as it will be written, a network to go on training, and how they were reached."""

    schedule: Schedule
    network: Network
    search: Sequence[float] = ()
    joint: Curve | None = None


def design(
    model: Model, choices: Sequence[Limits], key: Array, *, effort: float, progress: Progress
) -> Design:
    """`choices` has the limits for each image count that may be used, in rising order."""
    search_key, network_key, joint_key = jax.random.split(key, 3)
    counts = np.geomspace(choices[0].images, choices[-1].images, _COUNTS_TRIED)
    picks = {int(np.argmin([abs(limits.images - count) for limits in choices])) for count in counts}
    spaces = [Space(choices[index]) for index in sorted(picks)]
    if len(spaces) == 1 and spaces[0].is_held:
        schedule = spaces[0].limits.low
        return Design(schedule, untrained(model, schedule, network_key))

    results = []
    for space in spaces:
        stage = f"Searching, {space.limits.images} images"
        progress(stage, 0)
        share = effort / len(spaces) ** 0.5
        found = search(model, space, search_key, share, functools.partial(progress, stage))
        results.append((found, space))
    found, space = min(results, key=lambda result: result[0].bound)

    stage = "Training schedule and network"
    progress(stage, 0)
    network = untrained(model, space.rounded(found.point), network_key)
    moved, still = train_jointly(
        network, space, found.point, joint_key, effort, functools.partial(progress, stage)
    )
    kept = moved if moved.held_out <= still.held_out else still
    nnx.update(network.regressors[0], kept.weights)
    return Design(kept.schedule, network, found.best_by_round, moved.curve)

"""`check`: what a scenario's budget allows, in seconds."""

from typing import NamedTuple

from autoprotocol.design.precision import Confusion, precision
from autoprotocol.design.search import search
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import key_of
from autoprotocol.workflows.tasks import task_of

_EFFORT = 0.1


class Check(NamedTuple):
    """The Cramér-Rao bound of a roughly searched schedule. `optimize` usually does better."""

    schedule: Schedule
    nrmse: dict[str, float]
    """Each estimated parameter's RMSE over its range's width."""
    confusions: list[Confusion]
    """Imprecise parameters, and what they cannot be told from. The worst first."""
    gains: dict[str, float]
    """By how much an exact map of each nuisance, or `m0`, would divide the errors. Best first."""


@keeping_compiled_code()
def check(scenario: Scenario, *, seed: int = 0, progress: Progress = silent) -> Check:
    """Say what precision is within reach, what cannot be told apart, and which map would help."""
    check_playable(scenario)
    task, key = task_of(scenario, None, progress), key_of(seed)
    if task.space.is_held:
        schedule = task.space.limits.low
    else:
        found = search(task._replace(spaces=[task.space], effort=_EFFORT), key, is_rough=True)
        schedule = found.space.rounded(found.point)
    return Check(schedule, *precision(scenario.model, schedule, key))

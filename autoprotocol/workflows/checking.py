"""`check`: what a scenario's budget allows, in seconds."""

from typing import NamedTuple

from autoprotocol.design.basin_hopping import BasinHopping
from autoprotocol.design.precision import Confusion, precision
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import key_of
from autoprotocol.workflows.tasks import task_of

_EFFORT = 0.1


class Check(NamedTuple):
    """The Cramér-Rao bound of a roughly searched schedule. `optimize` usually does better.

    Attributes:
        schedule: The schedule that the short search found.
        nrmse: Each target's least RMSE, divided by the width of its range.
        confusions: Imprecise targets, and what they cannot be told from. The worst is first.
        gains: The factor by which an exact map of each nuisance, or `m0`, would divide the errors.
            The best is first.
    """

    schedule: Schedule
    nrmse: dict[str, float]
    confusions: list[Confusion]
    gains: dict[str, float]


@keeping_compiled_code()
def check(scenario: Scenario, *, seed: int = 0, progress: Progress = silent) -> Check:
    """Say what precision is within reach, what cannot be told apart, and which map would help.

    Args:
        scenario: The tissues, targets and limits.
        seed: The same seed gives the same result.
        progress: Called with a stage's name and the fraction of it that is done.
    """
    check_playable(scenario)
    task = task_of(scenario, progress=progress)
    key = key_of(seed)
    if task.space.is_held:
        schedule = task.space.limits.low
    else:
        task = task._replace(spaces=[task.space], effort=_EFFORT)
        schedule = BasinHopping(rank_numerically=False).hop(task, key).schedule
    return Check(schedule, *precision(scenario.model, schedule, key))

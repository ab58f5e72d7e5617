"""From a scenario to the design problem that it states."""

import numpy as np

from autoprotocol.design.basin_hopping import BasinHopping
from autoprotocol.design.objective import LossFunction, Objective
from autoprotocol.design.search import Search
from autoprotocol.design.space import DesignSpace
from autoprotocol.design.task import Task
from autoprotocol.errors import InputError
from autoprotocol.scenario.constraints import affordable_limits
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import checked_schedule

_COUNT_RATIO = 1.4  # from one image count that may be tried to the next


def design_space(scenario: Scenario, images: int | None = None) -> DesignSpace:
    """Get the schedules that a scenario's limits allow, as a unit box to search.

    Args:
        scenario: With a `schedule` section.
        images: The number of images, any M0 image included. If the scenario gives a range, the
            default is a count in its middle.

    Returns:
        The space for `Search.run`. `space.schedule(point)` is the differentiable schedule of a
        point in [0, 1] with `space.shape`, and `space.rounded(point)` is that schedule as written.
    """
    choices = _limits_by_images(scenario)
    if images is None:
        counts = _counts_to_try(choices)
        images = counts[len(counts) // 2]
    return DesignSpace(_limits_of(choices, images, f"images is {images}"))


def task_of(
    scenario: Scenario,
    start: Schedule | None = None,
    progress: Progress = silent,
    search: Search | None = None,
    objective: Objective | LossFunction | None = None,
) -> Task:
    """State a scenario's design problem for a search, by default `BasinHopping`."""
    choices = _limits_by_images(scenario)
    if start is None:
        limits = [choices[count] for count in _counts_to_try(choices)]
    else:
        start = checked_schedule(start)
        problem = f"the schedule to start from has {start.images} images"
        limits = [_limits_of(choices, start.images, problem)]
    spaces = [DesignSpace(x) for x in limits]
    settings = scenario.optimizer
    task = (search or BasinHopping()).task(
        spaces, objective, scenario.model, settings.weights, start
    )
    return task._replace(effort=settings.effort, starts=settings.starts, progress=progress)


def _limits_by_images(scenario: Scenario) -> dict[int, Limits]:
    return {limits.images: limits for limits in affordable_limits(scenario)}


def _counts_to_try(choices: dict[int, Limits]) -> list[int]:
    fewest = min(choices)
    most = max(choices)
    steps = 1 + int(np.ceil(np.log(most / fewest) / np.log(_COUNT_RATIO)))
    return sorted({round(n) for n in np.geomspace(fewest, most, steps)} & choices.keys())


def _limits_of(choices: dict[int, Limits], images: int, problem: str) -> Limits:
    if images not in choices:
        allowed = min(choices) if len(choices) == 1 else f"{min(choices)} to {max(choices)}"
        raise InputError(
            f"{problem}, but the scenario allows {allowed}. Change schedule.images or max_time_s."
        )
    return choices[images]

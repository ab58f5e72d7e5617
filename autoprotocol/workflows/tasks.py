"""From a scenario to the design problem that it states."""

import numpy as np

from autoprotocol.design.space import DesignSpace
from autoprotocol.design.task import Task
from autoprotocol.errors import InputError
from autoprotocol.scenario.constraints import affordable_limits
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress
from autoprotocol.workflows.arguments import checked_schedule

_COUNT_STEP = 1.4  # from one image count that may be tried to the next


def task_of(scenario: Scenario, start: Schedule | None, progress: Progress) -> Task:
    choices = {limits.images: limits for limits in affordable_limits(scenario)}
    fewest, most = min(choices), max(choices)
    steps = 1 + int(np.ceil(np.log(most / fewest) / np.log(_COUNT_STEP)))
    counts = sorted({round(n) for n in np.geomspace(fewest, most, steps)} & choices.keys())
    if start is not None:
        start = checked_schedule(start)
        if start.images not in choices:
            allowed = fewest if fewest == most else f"{fewest} to {most}"
            raise InputError(
                f"the schedule to start from has {start.images} images, but the scenario allows "
                f"{allowed}. Change schedule.images or max_time_s."
            )
        counts = [start.images]
    weights = [scenario.optimizer.weights.get(name, 1.0) for name in scenario.estimate]
    spaces = [DesignSpace(choices[count]) for count in counts]
    effort, starts = scenario.optimizer.effort, scenario.optimizer.starts
    return Task(scenario.model, spaces, effort, weights, start, progress, starts)

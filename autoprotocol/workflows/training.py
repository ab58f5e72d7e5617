"""`train`: a run for a schedule that is already fixed."""

import os

from autoprotocol.design.task import Design
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import as_played, check_target
from autoprotocol.workflows.learn import learn_run
from autoprotocol.workflows.run import (
    Run,
)


@keeping_compiled_code()
def train(
    scenario: Scenario,
    schedule: Schedule,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    effort: float | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Like `optimize`, for a schedule that is already fixed. It may break the scenario's limits."""
    scenario = changed(scenario, "optimizer", effort=effort)
    check_playable(scenario)
    schedule, notes = as_played(scenario, schedule)
    check_target(scenario, schedule)
    return learn_run(
        scenario,
        lambda *_: Design(schedule),
        ["held", schedule],
        output,
        seed,
        force,
        progress,
        notes,
    )

"""`train`: a run for a schedule that is already fixed."""

import os

from autoprotocol.design.task import Design
from autoprotocol.formats.folders import protecting
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import changed
from autoprotocol.scenario.playing import check_playable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.training import Progress, silent
from autoprotocol.workflows.arguments import as_played, check_target
from autoprotocol.workflows.learn import learn_run
from autoprotocol.workflows.run import Run
from autoprotocol.workflows.sources import ScheduleSource, given_schedule


@keeping_compiled_code()
def train(
    scenario: Scenario,
    schedule: ScheduleSource,
    output: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    effort: float | None = None,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Run:
    """Train a network for a schedule that is already fixed, and write a run folder.

    Args:
        scenario: The tissues, the targets, the scanner and the readout.
        schedule: A `Schedule`, a run, or the name of a run folder, a table or any Pulseq file. A
            Pulseq file is played with its own pulses. It may break the scenario's limits.
        output: The run folder. The default is a new one under `runs/`.
        seed: The same seed gives the same run.
        effort: Scales the length of training, in place of `optimizer.effort`.
        time_unit: Of a table's TR and Tsat.
        offset_unit: Of a table's offsets.
        force: Whether to replace an earlier run in `output`.
        progress: Called with a stage's name and the fraction of it that is done.

    Returns:
        The schedule, its network and their measured errors.
    """
    scenario = changed(scenario, "optimizer", effort=effort)
    given = given_schedule(scenario, schedule, time_unit, offset_unit)
    check_playable(given.scenario)
    played, notes = as_played(given.scenario, given.schedule)
    check_target(given.scenario, played)
    with protecting(given.files):
        return learn_run(
            given.scenario,
            lambda *_: Design(played),
            ["held", played],
            output,
            seed,
            force,
            progress,
            given.notes + notes,
        )

"""`export`: the file of a run's schedule, or of a user's own, for a scanner."""

import os
import typing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.pulseq.source import SequenceSource, parsed
from autoprotocol.formats.schedules import Format, check_exportable, is_pulseq, pulseq_format
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.forward.model import Model
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.playing import check_playable, check_rasters
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.limits import scanner_breaches
from autoprotocol.schedule.overlaps import check_times
from autoprotocol.schedule.power import excess_of_pulses
from autoprotocol.schedule.record import MAX_IMAGES, Schedule
from autoprotocol.workflows.arguments import checked_schedule
from autoprotocol.workflows.inputs import files_of_run, files_of_scenario
from autoprotocol.workflows.read_back import write_checked
from autoprotocol.workflows.run import Run, load_run, lone_file
from autoprotocol.workflows.sources import ScheduleSource, given_schedule


class Exported(NamedTuple):
    """A file that was written, and what it plays."""

    path: Path
    schedule: Schedule
    acquisition: Acquisition
    is_copy: bool
    """Whether it is a copy of the protocol's only Pulseq file."""
    notes: list[str]


class _Subject(NamedTuple):
    """A schedule that is ready to be written."""

    schedule: Schedule
    model: Model | Acquisition
    file: SequenceSource | None
    """The Pulseq file that is its whole protocol, if there is one."""
    inputs: list[Path]
    notes: list[str]


def export(
    schedule: ScheduleSource,
    format: Format,
    output: str | os.PathLike[str],
    scenario: Scenario | Model | Acquisition | None = None,
    *,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    force: bool = False,
) -> Path:
    """Write a schedule as a file for a scanner.

    The file is read back, and is refused if it would play anything but the model's events. A run is
    written as it was trained. Any other schedule must keep the scanner's limits, and its times are
    rounded to the raster. A protocol that is one Pulseq file of this format is copied.

    Args:
        schedule: A run or its folder. With `scenario`, also a `Schedule`. With a `Scenario`, also
            the name of a table or of any Pulseq file, which is played with its own pulses.
        format: "pulseq" (version 1.5) or "pulseq-hybrid", each also with "-1.4.1" or "-1.3.1";
            "bruker", "bruker-hz", "bruker-7" or "csv".
        output: The file. Pulseq files, and no others, end in .seq.
        scenario: The protocol and the scanner that play the schedule: a scenario, a design's
            `model`, or an `Acquisition`. By default the run's.
        time_unit: Of a table's TR and Tsat.
        offset_unit: Of a table's offsets.
        force: Whether to replace an earlier file.

    Returns:
        The path of the file.

    Raises:
        InputError: If the format cannot hold the schedule, or the scanner cannot play it.
    """
    return export_file(schedule, format, output, scenario, time_unit, offset_unit, force).path


@keeping_compiled_code()
def export_file(
    source: ScheduleSource,
    kind: Format,
    output: str | os.PathLike[str],
    scenario: Scenario | Model | Acquisition | None,
    time_unit: TimeUnit | None,
    offset_unit: OffsetUnit | None,
    force: bool,
) -> Exported:
    """`export`, which also returns what a summary needs."""
    path = Path(output)
    formats = typing.get_args(Format)
    if kind not in formats:
        raise InputError(f"no format is called {kind!r}. Use one of {', '.join(formats)}.")
    if is_pulseq(path) != kind.startswith("pulseq"):
        raise InputError(f"{path}: Pulseq files, and no others, end in .seq. Change the name.")
    if scenario is None:
        subject = _of_run(source, is_pulseq(path))
    elif isinstance(scenario, Scenario):
        subject = _of_scenario(source, scenario, time_unit, offset_unit)
    else:
        subject = _of_model(source, scenario)
    schedule, model, file, inputs, notes = subject
    acquisition = model.acquisition if isinstance(model, Model) else model
    copied = file if file and _format_of(file, acquisition) == kind else None
    if not copied:
        check_exportable(schedule, acquisition, kind)
    with staged(Output.of_file(path, force, inputs)) as stage:
        if copied:
            (stage / path.name).write_bytes(copied.content)
        else:
            write_checked(stage / path.name, schedule, model, kind)
    return Exported(path, schedule, acquisition, bool(copied), notes)


def _of_run(source: ScheduleSource, for_pulseq: bool) -> _Subject:
    is_path = isinstance(source, str | os.PathLike)
    if not (isinstance(source, Run) or is_path) or (is_path and Path(str(source)).is_file()):
        raise InputError(
            "only a run knows its protocol and its scanner. For any other schedule give a scenario "
            "too: export(schedule, format, output, scenario), or `autoprotocol export SCENARIO "
            "--schedule FILE`."
        )
    run = source if isinstance(source, Run) else load_run(str(source))
    if for_pulseq:
        check_rasters(run.scenario)
    file = lone_file(run.scenario)
    return _Subject(run.schedule, run.scenario.model, file, files_of_run(run.folder), [])


def _of_scenario(
    source: ScheduleSource,
    scenario: Scenario,
    time_unit: TimeUnit | None,
    offset_unit: OffsetUnit | None,
) -> _Subject:
    given = given_schedule(scenario, source, time_unit, offset_unit)
    check_playable(given.scenario)
    schedule = _playable(given.schedule, given.scenario.acquisition)
    inputs = given.files + files_of_scenario(scenario)
    return _Subject(schedule, given.scenario.model, lone_file(given.scenario), inputs, given.notes)


def _of_model(source: ScheduleSource, model: Model | Acquisition) -> _Subject:
    if not isinstance(model, Model | Acquisition):
        raise InputError(
            f"the scenario is a {type(model).__name__}. Give a Scenario from load_scenario, a "
            "Model or an Acquisition."
        )
    if isinstance(source, Run | str | os.PathLike):
        raise InputError(
            f"with a {type(model).__name__}, give a Schedule: a run's `schedule`, or the result of "
            "read_schedule."
        )
    acquisition = model.acquisition if isinstance(model, Model) else model
    for segment in acquisition.protocol.segments:
        segment.check_playable(acquisition.scanner)
    return _Subject(_playable(source, acquisition), model, None, [], [])


def _playable(schedule: Schedule, acquisition: Acquisition) -> Schedule:
    """Round a user's schedule to the raster, unless the scanner could not play it."""
    schedule = checked_schedule(schedule)
    if not 0 < schedule.images <= MAX_IMAGES:
        raise InputError(f"the schedule has {schedule.images} images. Give 1 to {MAX_IMAGES}.")
    hardware = acquisition.hardware
    tsat_s = hardware.nearest(acquisition.whole_tsat_s(schedule.tsat_s))
    for index in np.flatnonzero(np.abs(tsat_s - schedule.tsat_s) > hardware.raster_s)[:1]:
        raise InputError(
            f"image {index + 1} has a tsat_s of {schedule.tsat_s[index]:g}, which is no whole "
            f"number of pulses. The nearest is {tsat_s[index]:g}."
        )
    schedule = schedule._replace(tsat_s=tsat_s, trec_s=hardware.nearest(schedule.trec_s))
    check_times(acquisition, schedule, for_file=True)
    if excess := excess_of_pulses(schedule, acquisition):
        raise InputError(f"the schedule plays {excess}")
    if broken := scanner_breaches(schedule, acquisition):
        raise InputError(
            f"the schedule breaks the scanner's limits: {'; '.join(broken)}. Change the schedule, "
            "or state your scanner's own limits."
        )
    return schedule


def _format_of(file: SequenceSource, acquisition: Acquisition) -> Format:
    is_hybrid = acquisition.protocol.segments[0].readout is not None
    return pulseq_format(parsed(file, acquisition.b0_t).minor_version, is_hybrid)

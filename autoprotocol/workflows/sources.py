"""The schedules that users give: as values, as files of any pulses, or as run folders."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.source import SequenceSource, parsed, segment_of
from autoprotocol.formats.schedules import OtherPulsesError, is_pulseq, read_schedule
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.scenario.file import with_sections
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule.file_segments import DEFAULT_FLIP_DEG
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.record import Schedule
from autoprotocol.workflows.run import Run, load_run

type ScheduleSource = Schedule | Run | str | os.PathLike[str]
"""A schedule, a run or its folder, schedule.csv, a scanner table, or a Pulseq file."""


class Given(NamedTuple):
    """A schedule, and the scenario that has its pulses."""

    scenario: Scenario
    schedule: Schedule
    notes: list[str]
    """What the user should know about how it is played."""
    files: list[Path]
    """What it was read from."""


def given_schedule(
    scenario: Scenario,
    source: ScheduleSource,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    keeps_pulses: bool = False,
) -> Given:
    """Read a schedule. A Pulseq file that the scenario's pulses do not describe brings its own.

    Args:
        scenario: The tissue, the scanner and the readout; and the pulses of a table.
        source: The schedule.
        time_unit: Of a table's TR and Tsat.
        offset_unit: Of a table's offsets.
        keeps_pulses: Whether a run is always played with its own pulses. Otherwise it is only if
            it has segments or blocks, and the scenario has none.
    """
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = load_run(source)
    if isinstance(source, Run):
        return _of_run(scenario, source, keeps_pulses)
    if not isinstance(source, str | os.PathLike):
        return Given(scenario, source, flip_notes(scenario), [])
    path = Path(source)
    if is_pulseq(path) and not scenario.protocol.standard:
        return _of_file(scenario, path)
    try:
        schedule = read_schedule(
            path, time_unit=time_unit, offset_unit=offset_unit, acquisition=scenario.acquisition
        )
    except OtherPulsesError as error:
        return _of_file(scenario, path, error.reason)
    return Given(scenario, schedule, flip_notes(scenario), [path])


def starting_schedule(
    scenario: Scenario,
    source: ScheduleSource,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
) -> Given:
    """Read a schedule to improve on. Of a file of other pulses, that is each image's main train."""
    if isinstance(source, str | os.PathLike) and is_pulseq(path := Path(source)):
        with contextlib.suppress(OtherPulsesError):
            schedule = read_schedule(path, acquisition=scenario.acquisition)
            return Given(scenario, schedule, [], [path])
        scanner = scenario.acquisition.scanner
        readout = scenario.readout
        file = SequenceSource(path)
        segment = segment_of(file, scanner, readout.record(scanner.hardware), readout.flip_deg)
        assert segment.playback
        return Given(scenario, segment.playback.schedule, [], [path])
    return given_schedule(scenario, source, time_unit, offset_unit)._replace(scenario=scenario)


def with_one_saturation(scenario: Scenario) -> Scenario:
    """The scenario with one standard segment, of its first saturation or a continuous wave."""
    if scenario.protocol.standard:
        return scenario
    saturations = (part.saturation for part in scenario.parts if part.has_saturation)
    saturation = next((x.model_dump(exclude_none=True) for x in saturations), None)
    return with_sections(scenario, saturation=saturation, blocks=None, segments=None, schedule=None)


def flip_notes(scenario: Scenario) -> list[str]:
    """A warning for each of the scenario's files whose flip angle nobody has stated."""
    return [
        f"{file.path.name} has only pseudo-ADCs, so each is taken for a readout of "
        f"{DEFAULT_FLIP_DEG:g}°. State the scanner's own, as readout: {{kind: gre-train, "
        "flip_deg: 6, shots: 700, spacing_s: 0.005}."
        for part, segment in zip(scenario.parts, scenario.protocol.segments)
        if (file := part.keys.file) and segment.readout and not scenario.readout.flip_deg
        if _has_no_flip(scenario, file)
    ]


def _has_no_flip(scenario: Scenario, file: SequenceSource) -> bool:
    return parsed(file, scenario.scanner.field_t).declared.flip_deg is None


def _of_file(scenario: Scenario, path: Path, difference: str = "") -> Given:
    """`difference` says why the file is no schedule of the scenario's pulses."""
    file = SequenceSource(path)
    # A segment that already names this file may say how finely to simulate it.
    named = [x.model_dump(exclude_none=True) for x in scenario.segments or () if x.file == file]
    keys = scenario.model_dump(exclude_none=True)
    played = with_sections(
        scenario,
        scanner=keys["scanner"] | {"target": "pulseq"},
        readout=keys["readout"] | {"dummy_images": 0, "steady_state": False},
        segments=named[:1] or [{"file": file}],
        saturation=None,
        blocks=None,
        schedule=None,
    )
    (segment,) = played.protocol.segments
    assert segment.playback
    schedule = segment.playback.schedule
    notes = []
    # Nothing is known of the readout of a file with bare pseudo-ADCs, so that is no difference.
    if difference and not (segment.readout and _has_no_flip(played, file)):
        notes.append(f"The file is played as it is, not as the scenario says: {difference}.")
    elif scenario.saturation.name != "cw" or scenario.acquisition.dummy_images:
        notes.append("The file is played as it is, without the scenario's pulses and dummy images.")
    notes += flip_notes(played) + _budget_notes(scenario, played, schedule)
    return Given(played, schedule, notes, [path])


def _of_run(scenario: Scenario, run: Run, keeps_pulses: bool) -> Given:
    files = [run.folder / "schedule.csv"]
    only_run_has_blocks = scenario.protocol.standard and not run.scenario.protocol.standard
    sections = ("saturation", "blocks", "segments")
    is_alike = all(getattr(run.scenario, x) == getattr(scenario, x) for x in sections)
    if is_alike or not (keeps_pulses or only_run_has_blocks):
        return Given(scenario, run.schedule, flip_notes(scenario), files)
    keys = run.scenario.model_dump(exclude_none=True)
    pulses: dict[str, Any] = {name: keys.get(name) for name in sections}
    for segment, played in zip(pulses["segments"] or (), run.scenario.protocol.segments):
        if not played.playback:
            segment["schedule"] = {"images": played.images}
    readout = scenario.readout.model_dump(exclude_none=True)
    readout.setdefault("flip_deg", run.scenario.readout.flip_deg)
    scanner = scenario.scanner.model_dump(exclude_none=True) | {"target": "pulseq"}
    try:
        as_played = with_sections(
            scenario, scanner=scanner, readout=readout, schedule=None, **pulses
        )
    except InputError as error:
        raise InputError(f"with the pulses of {run.folder}: {error}") from None
    notes = flip_notes(as_played) + _budget_notes(scenario, as_played, run.schedule)
    return Given(as_played, run.schedule, notes, files)


def _budget_notes(scenario: Scenario, played: Scenario, schedule: Schedule) -> list[str]:
    """The scenario's bounds are for its own pulses, but its budgets hold for any."""
    if not (section := scenario.schedule):
        return []
    rms_ut = section.max_b1_rms_ut or float("inf")
    limits = Limits(played.acquisition, schedule.images, (), section.max_time_s, rms_ut)
    broken = limits.budget_breaches(schedule)
    return [f"The schedule breaks the scenario's limits: {'; '.join(broken)}."] * bool(broken)

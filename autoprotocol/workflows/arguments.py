"""What users pass to several commands, checked and made ready."""

import itertools
import os
from pathlib import Path

import jax
import numpy as np
from jax import Array

from autoprotocol.errors import InputError
from autoprotocol.formats.schedules import check_exportable
from autoprotocol.scenario.schema import Scenario
from autoprotocol.schedule import bruker
from autoprotocol.schedule.overlaps import check_times
from autoprotocol.schedule.power import excess_of_pulses
from autoprotocol.schedule.record import Schedule, unphysical


def key_of(seed: int) -> Array:
    """The random key of a user's seed."""
    if not 0 <= seed < 2**32:
        raise InputError(f"the seed is {seed}. Give one from 0 to {2**32 - 1}.")
    return jax.random.key(seed)


def output_folder(
    output: str | os.PathLike[str] | None, scenario: Scenario, job: str = "", unfinished: str = ""
) -> Path:
    """The one given; or under `runs/`, the one that holds the file `unfinished`, or a new one."""
    if output is not None:
        return Path(output)
    stem = Path(scenario.source.name).stem + (job and f"-{job}")
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    marks = sorted(Path("runs").glob(f"*/{unfinished}")) if unfinished else []
    new = (path for name in names if not (path := Path("runs", name)).exists())
    return marks[0].parent if marks else next(new)


def as_played(scenario: Scenario, schedule: Schedule) -> tuple[Schedule, list[str]]:
    """Put a schedule on the raster, and in whole pulses at the same TRs.

    Returns:
        The schedule, and warnings: that a count was rounded, or that the scenario's Bruker method
        would play something else.
    """
    acquisition = scenario.acquisition
    given = checked_schedule(schedule)
    schedule = acquisition.with_whole_pulses(given)
    tsat_s, trec_s = map(acquisition.hardware.nearest, (schedule.tsat_s, schedule.trec_s))
    check_times(acquisition, schedule._replace(tsat_s=tsat_s, trec_s=trec_s), for_file=True)
    if not schedule.flip_deg.any():
        raise InputError("every flip angle is 0, so there is no signal. Check the columns.")
    if excess := excess_of_pulses(schedule, acquisition):
        raise InputError(f"the schedule plays {excess}")
    change_s = np.abs(tsat_s - given.tsat_s).max()
    note = (
        f"Tsat was rounded to whole pulses by up to {change_s:.3g} s, at the same TR. A scan that "
        "is already acquired needs the saturation.pulse_s and gap_s that it was played with."
    )
    is_changed = bool(change_s > acquisition.hardware.raster_s)
    schedule = schedule._replace(tsat_s=tsat_s, trec_s=trec_s)
    notes = [note] * is_changed
    if (
        acquisition.protocol.standard
        and not acquisition.has_trains
        and (misplay := _bruker_misplay(scenario, schedule))
    ):
        notes.append(f"The schedule is modelled as it is written, but {misplay}")
    return schedule, notes


def check_target(scenario: Scenario, schedule: Schedule) -> None:
    """Refuse to train for a schedule that `scanner.target` would play otherwise."""
    if scenario.scanner.target == "pulseq-hybrid":
        check_exportable(schedule, scenario.acquisition, "pulseq-hybrid")
    if scenario.scanner.target == "bruker" and (misplay := _bruker_misplay(scenario, schedule)):
        raise InputError(
            f"scanner.target is bruker, but {misplay} For another method, remove scanner.target."
        )


def _bruker_misplay(scenario: Scenario, schedule: Schedule) -> bruker.Misplay | None:
    if scenario.scanner.intended_target != "bruker":
        return None
    misplay = bruker.misplay(schedule, scenario.acquisition, seven_columns=True)
    return misplay and misplay._replace(
        remedy="Change that value. For a scan that is already acquired, take the values that its "
        "`method` file records, such as Fp_TRs, and state the method's readout.duration_s."
    )


def checked_schedule(schedule: Schedule) -> Schedule:
    """A user's schedule as NumPy arrays, unless it has a value that no scan has."""
    if len({np.shape(field) for field in schedule}) > 1 or np.ndim(schedule[0]) != 1:
        raise InputError(
            "a schedule's five fields need one value for each image. Check their shapes."
        )
    schedule = Schedule(*(np.asarray(field, np.float64) for field in schedule))
    if problem := unphysical(schedule):
        raise InputError(f"image {problem[0] + 1}: {problem[1]} Check the schedule.")
    return schedule

"""Writes a schedule's file, reads it back, and refuses it if it plays something else."""

from pathlib import Path

import jax
import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.estimators.examples import simulate_examples
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.formats.schedules import (
    Format,
    is_pulseq,
    read_schedule,
    target_of,
    write_schedule,
)
from autoprotocol.formats.tables import OffsetUnit
from autoprotocol.forward.model import Model
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.verification import first_difference

_FILE_DIGITS = 5e-5  # what a file's six digits and float32 alone can do to a signal
_TABLE_ROUNDING = 1e-9
_HZ_ROUNDING = 1e-3


def write_checked(path: Path, schedule: Schedule, model: Model | Acquisition, kind: Format) -> None:
    """Write a file and check it. The caller stages the path, so a refused file is never seen.

    The file of a standard protocol must give a model's signals. Any other Pulseq file is compared
    event by event, and any other table value by value.

    Args:
        path: The file.
        schedule: As NumPy arrays, on the raster.
        model: What the schedule is modelled with; or only its protocol and scanner.
        kind: The format.

    Raises:
        InputError: If the file, read back, differs.
    """
    acquisition = model.acquisition if isinstance(model, Model) else model
    write_schedule(path, schedule, acquisition, kind)
    if isinstance(model, Model) and acquisition.protocol.standard:
        problem = _changed_signals(_read(path, acquisition, kind), schedule, model)
    elif is_pulseq(path):
        problem = _changed_event(path, schedule, acquisition, kind)
    else:
        problem = _changed_value(_read(path, acquisition, kind), schedule, kind)
    if problem:
        raise InputError(f"{path.name}, read back, {problem}. It was not written.")


def _read(path: Path, acquisition: Acquisition, kind: Format) -> Schedule:
    offset_unit: OffsetUnit = "hz" if kind == "bruker-hz" else "ppm"
    return read_schedule(path, time_unit="ms", offset_unit=offset_unit, acquisition=acquisition)


def _changed_signals(played: Schedule, schedule: Schedule, model: Model) -> str | None:
    if np.array_equal(played, schedule):
        return None
    key = jax.random.key(0)
    trained, read = (simulate_examples(model, x, key, 1).signals for x in (schedule, played))
    if (difference := float(abs(read - trained).max())) <= max(model.noise / 10, _FILE_DIGITS):
        return None
    return (
        f"changes the signals by up to {difference:.2g}, more than a tenth of the noise, "
        f"{model.noise:g}"
    )


def _changed_event(
    path: Path, schedule: Schedule, acquisition: Acquisition, kind: Format
) -> str | None:
    file = read_pulseq(path, acquisition.b0_t)
    vendor_s = file.declared.readout_s if target_of(kind) == "pulseq-hybrid" else None
    difference = first_difference(file.recording, schedule, acquisition, vendor_s)
    return difference and f"differs from the model in {difference}"


def _changed_value(played: Schedule, schedule: Schedule, kind: Format) -> str | None:
    if played.images != schedule.images:
        return f"has {played.images} images, not {schedule.images}"
    for field, read, given in zip(Schedule._fields, played, schedule):
        tolerance = (
            _HZ_ROUNDING if (kind, field) == ("bruker-hz", "offset_ppm") else _TABLE_ROUNDING
        )
        for index in np.flatnonzero(np.abs(read - given) > tolerance * (kind != "csv"))[:1]:
            return f"has a {field} of {read[index]} in image {index + 1}, not {given[index]}"
    return None

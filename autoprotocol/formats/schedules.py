"""Schedules in every format that is read or written."""

import math
import os
from pathlib import Path
from typing import Literal, TypeAlias

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats import tables
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.schedule.bruker import unplayable
from autoprotocol.schedule.events import Acquisition
from autoprotocol.schedule.limits import MIN_DELAY_S
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.reduction import IrreducibleError, reduce

Format: TypeAlias = Literal[
    "pulseq", "pulseq-1.4.1", "pulseq-1.3.1", "bruker", "bruker-hz", "bruker-7", "csv"
]

_SAME_DELAY_S = 1e-3


def is_pulseq(path: Path) -> bool:
    return path.suffix.lower() == ".seq"


def read_schedule(
    path: str | os.PathLike[str],
    *,
    time_unit: tables.TimeUnit | None = None,
    offset_unit: tables.OffsetUnit | None = None,
    b0_t: float | None = None,
    delay_s: float | None = None,
) -> Schedule:
    """Read schedule.csv, a scanner table or a .seq file that plays a schedule, as NumPy arrays.

    A table does not state its units. They are ms and ppm, and a table that looks otherwise is
    refused until `time_unit` or `offset_unit` says what it holds. Offsets in Hz need the field,
    `b0_t`, unless the file declares it. A .seq file must agree with `delay_s`, if that is given.
    """
    path = Path(path)
    if not is_pulseq(path):
        return tables.read_table(path, time_unit, offset_unit, b0_t)
    file = read_pulseq(path, b0_t)
    try:
        found = reduce(file.recording, file.b0_t or math.nan, file.declared_tsat_s)
    except IrreducibleError as reason:
        raise InputError(
            f"{path}: {reason}. A schedule is one block pulse and one excitation for each image; "
            "`autoprotocol simulate` plays other files."
        ) from None
    if file.b0_t is None:
        raise InputError(f"{path}: it does not declare B0. Give b0_t to turn its offsets into ppm.")
    if delay_s is not None and abs((found.delay_s or delay_s) - delay_s) > _SAME_DELAY_S:
        raise InputError(
            f"{path}: it excites {found.delay_s:g} s after saturation, but readout.delay_s is "
            f"{delay_s:g}. Set that to {round(max(found.delay_s or 0, MIN_DELAY_S), 5):g}."
        )
    return found.schedule


def write_schedule(path: Path, schedule: Schedule, acquisition: Acquisition, kind: Format) -> None:
    if kind.startswith("pulseq"):
        from autoprotocol.formats.pulseq.writer import write_pulseq

        write_pulseq(path, schedule, acquisition, kind.partition("-")[2] or "1.5")
    elif kind == "csv":
        tables.write_csv(path, schedule)
    elif kind == "bruker-hz":
        hz = schedule.offset_ppm * units.t_to_mhz(acquisition.b0_t)
        tables.write_table(path, schedule._replace(offset_ppm=hz.round(3)))
    elif kind == "bruker-7" and (problem := unplayable(schedule)):
        raise InputError(
            f"the seven-column method needs {problem[0]} {problem[1]}, and this schedule goes "
            "beyond. Optimize again with `target: bruker`."
        )
    else:
        tables.write_table(path, schedule, spin_lock_columns=kind == "bruker-7")

"""Schedules in every format that is read or written."""

import contextlib
import math
import os
from pathlib import Path
from typing import Literal, cast

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.formats import tables
from autoprotocol.formats.bruker_table import write_bruker_table
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.schedule import bruker, targets
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.readout import shortest_delay_s
from autoprotocol.schedule.record import Schedule, unphysical
from autoprotocol.schedule.recording import IrreducibleError
from autoprotocol.schedule.reduction import reduce

Format = Literal[
    "pulseq",
    "pulseq-1.4.1",
    "pulseq-1.3.1",
    "pulseq-hybrid",
    "pulseq-hybrid-1.4.1",
    "pulseq-hybrid-1.3.1",
    "bruker",
    "bruker-hz",
    "bruker-7",
    "csv",
]

_SAME_DELAY_S = 1e-3


class OtherPulsesError(InputError):
    """A Pulseq file is no schedule of the pulses and the readout that were expected."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"{path}: {reason}. `train`, `compare` and `autoprotocol simulate` take such a file by "
            "its name, and play it as it is."
        )
        self.reason = reason


def is_pulseq(path: Path) -> bool:
    """Whether the name is that of a Pulseq file."""
    return path.suffix.lower() == ".seq"


def read_schedule(
    path: str | os.PathLike[str],
    *,
    time_unit: tables.TimeUnit | None = None,
    offset_unit: tables.OffsetUnit | None = None,
    b0_t: float | None = None,
    acquisition: Acquisition | None = None,
) -> Schedule:
    """Read schedule.csv, a scanner table or a .seq file that plays a schedule, as NumPy arrays.

    A table does not state its units. They are ms and ppm, and a table that looks otherwise is
    refused until `time_unit` or `offset_unit` says what it holds. Offsets in Hz need the field,
    `b0_t`, unless the file declares it.

    A schedule does not say which pulses and readout play it. Give `scenario.acquisition` to use its
    field, and to refuse a file that plays others. A .seq file for another field is refused.

    Args:
        path: The file.
        time_unit: Of a table's TR and Tsat: "ms" or "s".
        offset_unit: Of a table's offsets: "ppm" or "hz".
        b0_t: The field, in T.
        acquisition: The protocol and the scanner that the file must suit.

    Returns:
        Five arrays of shape (image,).
    """
    path = Path(path)
    b0_t = acquisition.b0_t if acquisition else b0_t
    if not is_pulseq(path):
        if acquisition is None:  # any pulses will do
            with contextlib.suppress(InputError):
                return tables.read_table(path, time_unit, offset_unit, b0_t, spin_lock=True)
        spin_lock = bool(acquisition and bruker.is_spin_lock(acquisition))
        return tables.read_table(path, time_unit, offset_unit, b0_t, spin_lock)
    file = read_pulseq(path, b0_t)
    try:
        reduced = reduce(file.recording, file.b0_t or math.nan, file.declared, acquisition)
    except IrreducibleError as reason:
        raise OtherPulsesError(path, str(reason)) from None
    if file.b0_t is None:
        raise InputError(f"{path}: it does not declare B0. Give b0_t to turn its offsets into ppm.")
    if problem := unphysical(reduced.schedule):
        raise InputError(f"{path}: in image {problem[0] + 1}, {problem[1]} Check the file.")
    if not (acquisition and acquisition.protocol.standard) or reduced.delay_s is None:
        return reduced.schedule
    saturation, readout = acquisition.protocol.standard
    if abs(reduced.delay_s - readout.delay_s) > _SAME_DELAY_S:
        least_s = shortest_delay_s(readout, acquisition.hardware, saturation.margin_s)
        raise OtherPulsesError(
            path,
            f"it excites {reduced.delay_s:g} s after saturation, but readout.delay_s is "
            f"{readout.delay_s:g}. Set that to {max(reduced.delay_s, least_s):.5f}",
        )
    return reduced.schedule


def write_schedule(path: Path, schedule: Schedule, acquisition: Acquisition, kind: Format) -> None:
    """Write a file of this format, without the checks of `check_exportable` or a read-back."""
    target = target_of(kind)
    version = kind.rpartition("-")[2] if "." in kind else "1.5"
    if is_pulseq(path):
        from autoprotocol.formats.pulseq.writer import write_pulseq

        write_pulseq(path, schedule, acquisition, version, hybrid=target == "pulseq-hybrid")
    elif kind == "csv":
        tables.write_csv(path, schedule, exact=not acquisition.protocol.standard)
    else:
        write_bruker_table(path, schedule, acquisition, kind == "bruker-7", kind == "bruker-hz")


def table_format(target: str, acquisition: Acquisition) -> Format:
    """The format of a run's schedule.txt. Only seven columns can ask for a spin-lock."""
    return "bruker-7" if target == "bruker" and bruker.is_spin_lock(acquisition) else "bruker"


def pulseq_format(minor_version: int, is_hybrid: bool) -> Format:
    """The format of a Pulseq file of version 1.3, 1.4 or 1.5."""
    version = {3: "-1.3.1", 4: "-1.4.1", 5: ""}[minor_version]
    return cast(Format, "pulseq" + "-hybrid" * is_hybrid + version)


def target_of(kind: Format) -> str:
    """The `scanner.target` that plays this format, or "csv"."""
    return next(name for name in ("pulseq-hybrid", "pulseq", "bruker", "csv") if name in kind)


def check_exportable(schedule: Schedule, acquisition: Acquisition, kind: Format) -> None:
    """Refuse a format in which a scanner would play something else."""
    target = target_of(kind)
    if target == "csv":
        return
    problem = None
    if target == "bruker":
        if misplay := bruker.misplay(schedule, acquisition, seven_columns=kind == "bruker-7"):
            problem = str(misplay)
    elif any(x.playback and not x.readout for x in acquisition.protocol.segments):
        problem = (
            "the protocol's file plays its own readout, whose gradients are not kept, so it cannot "
            "be written in another form. Use that file itself, or convert it with pypulseq."
        )
    elif target == "pulseq-hybrid" and np.ptp(schedule.flip_deg):
        problem = f"this schedule's flip angle varies, and {targets.ONE_FLIP}"
    elif unplayable := targets.unplayable_sequence(target, acquisition):
        problem = ". ".join(unplayable)
    if kind.endswith("1.3.1") and not np.allclose(10e-6 / acquisition.hardware.raster_s, 1):
        problem = problem or "version 1.3.1 has a fixed raster of 10 µs. Use a later version."
    if problem:
        raise InputError(problem)

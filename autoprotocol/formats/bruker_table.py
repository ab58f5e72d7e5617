"""Tables that a Bruker method either plays as they are modelled, or does not load."""

from pathlib import Path

import numpy as np

from autoprotocol import units
from autoprotocol.formats.tables import write_table
from autoprotocol.schedule import bruker
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule


def write_bruker_table(
    path: Path, schedule: Schedule, acquisition: Acquisition, seven_columns: bool, in_hz: bool
) -> None:
    """Write the count and a row for each image.

    If the method would play something else, a comment that says why stands in place of the count.
    The method then stops with an error at the first character.

    Args:
        path: The file.
        schedule: As NumPy arrays.
        acquisition: The pulses and the readout that the schedule is modelled with.
        seven_columns: Add a spin-lock flag and an automatic tip angle.
        in_hz: Write offsets in Hz, not ppm.
    """
    offsets = schedule.offset_ppm
    if in_hz:
        offsets = np.round(offsets * units.t_to_mhz(acquisition.b0_t), 3)
    # At 0 ppm the method would tip by 90° even without a lock, as in an M0 image.
    is_locked = bruker.is_spin_lock(acquisition) & (np.asarray(schedule.b1_ut) != 0)
    misplay = bruker.misplay(schedule, acquisition, seven_columns)
    write_table(
        path,
        schedule._replace(offset_ppm=offsets),
        is_locked if seven_columns else None,
        f"Only a record, not for the scanner: {misplay.reason}." if misplay else "",
    )

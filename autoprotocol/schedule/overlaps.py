"""Whether a schedule leaves each image's blocks the time that they need."""

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import Schedule

_ROUNDING_S = 1e-5


def check_times(acquisition: Acquisition, schedule: Schedule, for_file: bool = False) -> None:
    """Refuse a schedule in which an image's events would overlap or run backwards.

    Args:
        acquisition: The protocol and the scanner.
        schedule: Not traced.
        for_file: Also leave the time that a sequence file needs after its last pulse.
    """
    schedule = Schedule(*(np.asarray(field, float) for field in schedule))
    tolerance_s = 1e-9 if for_file else _ROUNDING_S
    for segment, rows in acquisition.protocol.split(schedule.images):
        part = schedule.rows(rows)
        if segment.playback:
            _check_file_rows(segment, part, rows.start)
            continue
        layout = segment.layout(part, acquisition.scanner)
        block = segment.tsat_block
        least_tsat_s = block.shortest_tsat_s(acquisition.hardware) if block else 0.0
        least_trec_s = np.broadcast_to(
            layout.shortest_trec_s if for_file else layout.taken_s, part.images
        )
        for index in np.flatnonzero(part.tsat_s < least_tsat_s - tolerance_s)[:1]:
            raise InputError(
                f"image {rows.start + index + 1} has a tsat_s of {part.tsat_s[index]:g}, but needs "
                f"at least {least_tsat_s:g}."
            )
        for index in np.flatnonzero((part.tsat_s > tolerance_s) & (block is None))[:1]:
            raise InputError(
                f"image {rows.start + index + 1} has a tsat_s of {part.tsat_s[index]:g}, but no "
                "block fills it. Make it 0, and count that time in trec_s."
            )
        for index in np.flatnonzero(part.trec_s < least_trec_s - tolerance_s)[:1]:
            others = "the readout" if segment.is_standard else "the other blocks"
            raise InputError(
                f"image {rows.start + index + 1} has a trec_s of {part.trec_s[index]:g}, but "
                f"readout.delay_s and {others} need {least_trec_s[index]:g} s. Check its TR "
                "and Tsat."
            )


def _check_file_rows(segment: Segment, part: Schedule, first: int) -> None:
    assert segment.playback
    for field, given, held in zip(Schedule._fields, part, segment.playback.schedule):
        for index in np.flatnonzero(~np.isclose(given, held, rtol=1e-5, atol=_ROUNDING_S))[:1]:
            raise InputError(
                f"image {first + index + 1} has a {field} of {given[index]:g}, but the file of "
                f"{segment.name or 'its segment'} plays {held[index]:g}. A file cannot be changed."
            )

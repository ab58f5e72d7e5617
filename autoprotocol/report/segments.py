"""A protocol's segments, in words."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from autoprotocol.formats.results import SEGMENT_FILES
from autoprotocol.schedule import preparations
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.block import Block, Recovery, Spoiling, Wait
from autoprotocol.schedule.hardware import Scanner
from autoprotocol.schedule.protocol import Playback, Segment
from autoprotocol.schedule.pulses import counted_pulses
from autoprotocol.schedule.readout import Readout
from autoprotocol.schedule.record import Schedule
from autoprotocol.units import GAMMA_RAD_S_PER_UT, Values

_NAMES: dict[type[Block], str] = {
    Wait: "delay",
    Spoiling: "spoiler",
    preparations.T2Preparation: "T2 preparation",
}


def segment_names(acquisition: Acquisition) -> list[str]:
    """Each segment's name, or its number if it has none."""
    segments = acquisition.protocol.segments
    return [segment.name or f"segment {number}" for number, segment in enumerate(segments, 1)]


def names_by_image(acquisition: Acquisition, images: int) -> list[str]:
    """The name of each image's segment. The list is empty if there is only one segment."""
    parts = zip(segment_names(acquisition), acquisition.protocol.split(images))
    names = [name for name, (_, rows) in parts for _ in range(rows.start, rows.stop)]
    return names if len(acquisition.protocol.segments) > 1 else []


def segment_lines(
    acquisition: Acquisition, schedule: Schedule, file_names: Sequence[str]
) -> list[str]:
    """One line for each segment, with its images, its time, and its blocks or its file.

    Args:
        acquisition: The protocol and the scanner.
        schedule: As NumPy arrays.
        file_names: For each segment, the name of the file that it was read from, or "".
    """
    image_s = np.asarray(acquisition.plays(schedule)) * (schedule.tsat_s + schedule.trec_s)
    names = segment_names(acquisition)
    lines = []
    for index, (segment, rows) in enumerate(acquisition.protocol.split(schedule.images)):
        is_single = rows.stop == rows.start + 1
        images = f"image {rows.stop}" if is_single else f"images {rows.start + 1} to {rows.stop}"
        start_s = image_s[: rows.start].sum()
        when = f"{image_s[rows].sum():.4g} s from {start_s:.4g} s"
        if segment.playback:
            source = "".join(file_names[index : index + 1]) or SEGMENT_FILES[index]
            then = ", with the readout at each pseudo-ADC" if segment.readout else ""
            content = f"The file {source} is played as it is{then}."
        else:
            content = f"Blocks: {_blocks(segment, schedule.rows(rows), acquisition.scanner)}."
        lines.append(f"{names[index]}: {images}, {when}. {content}")
    return lines


def _blocks(segment: Segment, schedule: Schedule, scanner: Scanner) -> str:
    return "; ".join(_block(block, schedule, scanner) for block in segment.blocks)


def _block(block: Block, schedule: Schedule, scanner: Scanner) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", type(block).__name__).lower()
    name = _NAMES.get(type(block), words)
    if isinstance(block, Readout | Recovery | Playback):
        return name
    details = []
    if block.fills_tsat:
        details.append(f"{value_range(schedule.tsat_s)} s")
    elif dataclasses.is_dataclass(block) and (duration_s := getattr(block, "duration_s", None)):
        details.append(f"{duration_s:g} s")
    pulses = counted_pulses(tuple(block.events(schedule, scanner)))
    peaks = [x.largest(x.pulse.amplitude_rad_s) * x.pulse.shape.peak for x in pulses]
    if any(peaks):
        details.append(f"peak {max(peaks) / GAMMA_RAD_S_PER_UT:.3g} µT")
    return f"{name} ({', '.join(details)})" if details else name


def value_range(values: Values, unit: str = "") -> str:
    """The least and the largest value, or the one value if they are equal."""
    low, high = (f"{x:g}{unit}" for x in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"

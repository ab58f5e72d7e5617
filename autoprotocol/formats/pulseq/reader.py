"""Pulseq 1.3 to 1.5, read into events.

pypulseq cannot do this job: it expands the long pulses of a 1.3 file at 1 µs, into gigabytes.
"""

import cmath
import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq import shapes
from autoprotocol.formats.pulseq.sections import Sections
from autoprotocol.formats.pulseq.spoilers import spoiler_blocks
from autoprotocol.formats.text import read_text
from autoprotocol.schedule.events import Adc, Delay, Rf, Spoiler
from autoprotocol.schedule.recording import Declared, Pulse, Recording, split_images

MAX_BYTES = 50_000_000
_US = 1e-6
_SAME_FIELD = 0.05  # a Siemens "3 T" is 3.5% below 3 T, and 4.7 T is 6% below 5 T


class SequenceFile(NamedTuple):
    """What a Pulseq file plays, and what it says of itself."""

    recording: Recording
    b0_t: float | None
    """As it was given to the reader, or else as the file declares it."""
    declared: Declared
    minor_version: int


def read_pulseq(path: Path, b0_t: float | None = None) -> SequenceFile:
    """Read a Pulseq file's blocks as pulses, delays, spoilers and ADCs.

    Gradients that are no spoiler only take time. An ADC of one sample stands for a vendor's
    readout, and its block takes no time. Of an echo train, only the first ADC counts.

    Args:
        path: A file of version 1.3 to 1.5.
        b0_t: The field at which it is to be played, in T.

    Raises:
        InputError: If the file is damaged, has no ADC, or was made for another field.
    """
    return parse_pulseq(read_text(path, MAX_BYTES), path, b0_t)


def parse_pulseq(text: str, path: Path, b0_t: float | None) -> SequenceFile:
    """`read_pulseq` for a file's text. Messages name the path."""
    try:
        sections = Sections(text)
        declared_t = _declared_field_t(sections)
        recording = _recording(sections, b0_t or declared_t)
        file = SequenceFile(recording, b0_t or declared_t, _declared(sections), sections.minor)
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path}: not a readable Pulseq file: {error}.") from None
    except KeyError as error:
        raise InputError(
            f"{path}: not a whole Pulseq file: an event or shape numbered {error} is missing."
        ) from None
    if not any(isinstance(event, Adc) for event in recording):
        raise InputError(f"{path}: it has no ADC, so it measures nothing. Check the file.")
    # Pulses on resonance, or with offsets in ppm, play alike at any field.
    if b0_t and any(rf["frequency"] for rf in sections.rf.values()):
        _check_field(path, file, declared_t, b0_t)
    return file


def _declared_field_t(sections: Sections) -> float | None:
    """Published files write a field of -1 where any will do."""
    fields_t = (units.mhz_to_t(sections.number("FREQ", 0)), sections.number("B0", 0))
    return next((field_t for field_t in fields_t if field_t > 0), None)


def _implied_field_t(file: SequenceFile) -> float | None:
    """The field at which the pulses' frequencies are the offsets that the file lists in ppm."""
    images, _ = split_images(file.recording)
    listed_ppm = file.declared.offsets_ppm
    if len(listed_ppm) == len(images) - 1:  # a leading M0 image need not be listed
        images = images[1:]
    if len(listed_ppm) not in (1, len(images)):
        return None
    fields_t = [
        abs(played_rad_s / units.ppm_to_rad_s(float(offset_ppm), 1.0))
        for image, offset_ppm in zip(images, np.resize(listed_ppm, len(images)))
        if (played_rad_s := image.offset_rad_s()) and 0 < abs(offset_ppm) < math.inf
    ]
    return float(np.median(fields_t)) if fields_t else None


def _check_field(path: Path, file: SequenceFile, declared_t: float | None, b0_t: float) -> None:
    file_t = declared_t or _implied_field_t(file)
    if file_t and abs(file_t / b0_t - 1) > _SAME_FIELD:
        evidence = "it is made" if declared_t else "its offsets_ppm and its pulses in Hz are made"
        raise InputError(
            f"{path}: {evidence} for {file_t:.3g} T, but is to be played at {b0_t:.3g} T, where "
            f"each offset in ppm would be {file_t / b0_t:.3g} times as large. Use a file for "
            f"{b0_t:.3g} T, or set the scenario's or the pool file's field to {file_t:.4g} T."
        )


def _declared(sections: Sections) -> Declared:
    before, after = map(int, sections.numbers("readout_pulses") or (1, 0))
    declared = Declared(
        tsat_s=np.array(sections.numbers("Tsat")),
        offsets_ppm=np.array(sections.numbers("offsets_ppm")),
        readout_pulses=(max(before, 1), max(after, 0)),
    )
    if not sections.numbers("readout_flip_deg"):
        return declared
    dummies = int(sections.number("dummy_images", 0))
    adcs = sum(bool(block.adc) for block in sections.blocks)
    if not 0 <= dummies < adcs:
        raise ValueError(f"it declares {dummies} dummy images, and has {adcs} ADCs")
    return declared._replace(
        flip_deg=sections.number("readout_flip_deg", 0),
        readout_s=sections.number("readout_s", 0),
        dummy_images=dummies,
    )


def _recording(sections: Sections, b0_t: float | None) -> Recording:
    pulses = _pulses(sections, b0_t)
    spoilers = spoiler_blocks(sections, pulses)
    duration_s = functools.cache(sections.duration_s)
    recording: Recording = []
    accumulated_rad = 0.0
    is_read = False
    for index, block in enumerate(sections.blocks):
        timed: list[tuple[float, Rf | Adc]] = []
        if block.rf in pulses:
            start_s, rf = pulses[block.rf]
            # An event's phase leaves out what earlier pulses ran up by their offsets.
            timed.append((start_s, rf._replace(phase_rad=rf.phase_rad - accumulated_rad)))
            is_read = False
            accumulated_rad += float(rf.offset_rad_s * rf.duration_s)
            accumulated_rad %= 2 * math.pi
        if block.adc and sections.adc[block.adc]["samples"] == 1 and not block.rf:
            recording.append(Adc())
            continue
        if block.adc and not (is_read and (block.gx or block.gy)):
            timed.append((sections.adc[block.adc]["delay"] * _US, Adc()))
            is_read = True
        now_s = 0.0
        for start_s, event in sorted(timed, key=lambda entry: entry[0]):
            recording += [*_delay(start_s - now_s), event]
            now_s = max(now_s, start_s) + (float(event.duration_s) if isinstance(event, Rf) else 0)
        if index in spoilers:
            recording.append(Spoiler())
        recording += _delay(duration_s(block) - now_s)
    return recording


def _pulses(sections: Sections, b0_t: float | None) -> dict[int, Pulse]:
    """By the number of each RF event that is played and not silent. Starts are within a block."""
    raster_s = sections.number("RadiofrequencyRasterTime", _US)
    mhz = units.t_to_mhz(b0_t or 0.0)

    @functools.cache
    def waveform_of(magnitude: float, angle: float, time: float) -> shapes.Waveform | None:
        decoded = functools.partial(sections.shape, will_expand=bool(time))
        times = decoded(time) if time else None
        return shapes.waveform(decoded(magnitude), decoded(angle), times, raster_s)

    pulses = {}
    for key in {block.rf for block in sections.blocks} - {0}:
        rf = sections.rf[key]
        waveform = waveform_of(rf["magnitude"], rf["angle"], rf.get("time", 0))
        if not (rf["amplitude"] and waveform):
            continue
        frequency_ppm = rf.get("frequency_ppm", 0)
        phase_ppm = rf.get("phase_ppm", 0)
        if (frequency_ppm or phase_ppm) and not b0_t:
            raise ValueError("it has offsets in ppm, and does not declare B0")
        offset_rad_s = units.hz_to_rad_s(rf["frequency"] + frequency_ppm * mhz)
        scale = units.hz_to_rad_s(rf["amplitude"]) * waveform.scale
        phase_rad = rf["phase"] + phase_ppm * mhz + offset_rad_s * waveform.start_s
        phase_rad += cmath.phase(scale)
        event = Rf(abs(scale), offset_rad_s, waveform.duration_s, waveform.shape, phase_rad)
        pulses[key] = Pulse(rf["delay"] * _US + waveform.start_s, event)
    return pulses


def _delay(duration_s: float) -> list[Delay]:
    return [Delay(round(duration_s, 10))] if duration_s > 1e-9 else []

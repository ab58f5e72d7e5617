"""A sequence file of any pulses, as a segment of a protocol."""

import collections
import itertools
from dataclasses import replace

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.schedule import events as e
from autoprotocol.schedule.block import Recovery
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.protocol import Playback, Segment
from autoprotocol.schedule.readout import Readout, length_s
from autoprotocol.schedule.record import MAX_IMAGES, Schedule, unphysical
from autoprotocol.schedule.recording import (
    LONGEST_EXCITATION_S,
    Declared,
    Image,
    Pulse,
    Recording,
    events_by_image,
    offsets_rad_s,
    split_images,
)

DEFAULT_FLIP_DEG = 90.0


def plays_excitations(images: list[Image]) -> bool:
    """Whether the file excites before its ADCs. Otherwise each ADC stands for a whole readout."""
    excited = [image.is_excited for image in images if image.pulses]
    return sum(excited) > len(excited) / 2


def pseudo_adc_s(readout: Readout, hardware: Hardware) -> float:
    """The time that the model gives the readout at each of a file's pseudo-ADCs."""
    return hardware.up(max(readout.vendor_s or length_s(readout, hardware), readout.span_s))


def file_segment(
    recording: Recording,
    declared: Declared,
    identity: str,
    scanner: Scanner,
    readout: Readout,
    flip_deg: float | None,
    max_steps: int | None = None,
) -> Segment:
    """Make a segment that plays a file's events.

    Args:
        recording: The file's events.
        declared: Its definitions.
        identity: A checksum of the file.
        scanner: The field and the hardware limits.
        readout: It is played at each ADC of a file that has no excitations, at once.
        flip_deg: That readout's flip angle, unless the file declares one. By default 90°.
        max_steps: The most steps of a shape that the simulator plays.

    Raises:
        InputError: If the file has more ADCs than a schedule can have images, or a value that no
            scan has.
    """
    images, _ = split_images(recording)
    if len(images) > MAX_IMAGES:
        raise InputError(
            f"it has {len(images):,} ADCs, and each counts as an image, but the limit is "
            f"{MAX_IMAGES:,}. Use a file with one ADC or pseudo-ADC for each image."
        )
    listed = events_by_image(recording)
    identity = f"{identity} at {scanner.b0_t} T"
    is_complete = declared.flip_deg is None and plays_excitations(images)
    if is_complete:
        flips_deg = [np.degrees(abs(x.pulses[-1].area_rad)) if x.pulses else 0.0 for x in images]
        images = [image._replace(pulses=image.pulses[:-1]) for image in images]
        extra_s = np.zeros(len(images))
    else:
        readout = replace(readout, delay_s=0.0, vendor_s=declared.readout_s or readout.vendor_s)
        flips_deg = [declared.flip_deg or flip_deg or DEFAULT_FLIP_DEG] * len(images)
        extra_s = np.full(len(images), pseudo_adc_s(readout, scanner.hardware))
        # Whatever follows the last ADC comes after its readout, and only takes time.
        listed = [list(itertools.takewhile(_is_no_adc, events)) for events in listed]
        last_s = e.duration_s(list(itertools.takewhile(_is_no_adc, reversed(recording))))
        # The vendor's time leaves out the dead time of a following segment's first pulse.
        extra_s[-1] += max(float(last_s), scanner.hardware.rf_pause_s * bool(readout.vendor_s))
    listing = e.Listing(listed, f"{identity}, {is_complete}", max_steps)
    schedule = _describe(images, declared, scanner, flips_deg, listing.durations_s + extra_s)
    if problem := unphysical(schedule):
        raise InputError(f"in image {problem[0] + 1}, {problem[1]} Check the file.")
    rows = tuple(map(tuple, np.array(schedule).tolist()))
    playback = Playback(listing, rows, max(map(_duty_cycle, images)))
    blocks = (playback,) if is_complete else (playback, readout, Recovery())
    return Segment(blocks, len(images), is_numerical=True)


def _is_no_adc(event: object) -> bool:
    return not isinstance(event, e.Adc)


def _describe(
    images: list[Image],
    declared: Declared,
    scanner: Scanner,
    flips_deg: list[float],
    tr_s: np.ndarray,
) -> Schedule:
    """Five values for each image: those of its main train of pulses, its flip angle and its TR."""
    rad_s_per_ppm = units.ppm_to_rad_s(1.0, scanner.b0_t)
    offsets = offsets_rad_s(images, declared.offsets_ppm * rad_s_per_ppm)
    candidates = [
        [pulse for pulse in image.pulses if pulse.rf.offset_rad_s == offset]
        for image, offset in zip(images, offsets)
    ]
    # On resonance, the saturation is told from other pulses by its shape at other offsets.
    shapes_off_resonance = {
        x.rf.shape for pulses in candidates for x in pulses if x.rf.offset_rad_s
    }
    b1_ut = np.zeros(len(images))
    tsat_s = np.zeros(len(images))
    for index, pulses in enumerate(candidates):
        if pulses := [x for x in pulses if x.rf.shape in shapes_off_resonance] or pulses:
            b1_ut[index] = float(_longest_on(pulses).amplitude_rad_s) / units.GAMMA_RAD_S_PER_UT
            tsat_s[index] = pulses[-1].end_s - pulses[0].start_s
    hardware = scanner.hardware
    tsat_s = hardware.nearest(tsat_s)
    trec_s = np.array([hardware.up(max(rest_s, 0)) for rest_s in tr_s - tsat_s])
    b1_ut, offset_ppm, flip_deg = map(six_digits, (b1_ut, offsets / rad_s_per_ppm, flips_deg))
    return Schedule(b1_ut, tsat_s, offset_ppm, flip_deg, trec_s)


def six_digits(values: np.ndarray | list[float]) -> np.ndarray:
    """Round to the digits that a file keeps of a value in Hz."""
    return np.array([float(f"{x:.6g}") for x in values])


def _longest_on(pulses: list[Pulse]) -> e.Rf:
    on_s: dict[e.Rf, float] = collections.defaultdict(float)
    for pulse in pulses:
        on_s[pulse.rf._replace(phase_rad=0.0)] += pulse.duration_s
    return max(on_s, key=on_s.__getitem__)


def _duty_cycle(image: Image) -> float:
    """The largest of a long pulse's length divided by the time until the next one starts."""
    long = [pulse for pulse in image.pulses if pulse.duration_s > LONGEST_EXCITATION_S]
    pairs = itertools.pairwise(long)
    return max((a.duration_s / (b.start_s - a.start_s) for a, b in pairs), default=0.0)

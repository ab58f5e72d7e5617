"""The schedule that a sequence file plays, if each image is one saturation and one readout."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.file_segments import six_digits
from autoprotocol.schedule.readout import Readout
from autoprotocol.schedule.recognition import SAME_S, Recognized, check_same, recognize
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.recording import (
    LONGEST_EXCITATION_S,
    Declared,
    Image,
    IrreducibleError,
    Pulse,
    Recording,
    split_images,
)

_LONGEST_LEAD_S = 5e-3  # of dead time and a tip
_SAME_READOUT_S = 1e-4


class Reduced(NamedTuple):
    """A sequence file, expressed as five values for each image."""

    schedule: Schedule
    delay_s: float | None
    """From saturation to the excitation's centre, if any image is saturated."""
    spoiled: bool
    """Whether a spoiler follows every saturation, as it does in the model."""


class _Shot(NamedTuple):
    """A recorded image."""

    saturation: Recognized | None
    flip_deg: float
    centre_s: float
    plays: int
    first_centre_s: float
    """Of its first play."""
    spoiled: bool


def reduce(
    recording: Recording, b0_t: float, declared: Declared, expected: Acquisition | None = None
) -> Reduced:
    """Recover a file's schedule, or raise `IrreducibleError`.

    With `expected`, the file must also play that saturation, readout and those dummy images.

    Everything comes from the blocks, except what they cannot say: a hybrid file's readout, and how
    much of an unsaturated image's delay to call Tsat, which changes no signal.
    """
    if expected and not expected.protocol.standard:
        raise IrreducibleError("only a table can hold the schedule of segments or other blocks")
    images, end_s = split_images(recording)
    shots = []
    for index, image in enumerate(images):
        with _in_image(index):
            shots.append(_shot(image, index > 0, declared, expected))
    # The time of a hybrid file leaves out the readouts.
    away_s = declared.readout_s * np.arange(len(shots) + 1)
    flip, centre, plays, first, spoiled = np.transpose([shot[1:] for shot in shots])
    start, tsat, b1, offset = np.transpose([_numbers(shot.saturation) for shot in shots])
    saturated = b1 > 0
    delay = centre - start - tsat
    if saturated.any() and np.ptp(delay[saturated]) > SAME_S:
        raise IrreducibleError("the time from saturation to excitation differs between images")
    delay_s = round(float(delay[saturated][0]), 7) if saturated.any() else None

    ends = centre - (delay_s or 0) + away_s[:-1]
    first_ends = first - (delay_s or 0) + away_s[:-1]
    room = first_ends - np.append(0, [image.adc_s for image in images[:-1]] + away_s[:-2])
    if declared.tsat_s.size in (1, len(images)):
        tsat = np.where(saturated | ~(declared.tsat_s <= room + SAME_S), tsat, declared.tsat_s)
    starts = first_ends - tsat
    # The dead time before the first pulse counts as the end of the last recovery.
    lead_s = starts[0] if delay_s is None else min(starts[0], _LONGEST_LEAD_S)
    trec = np.append(starts[1:], end_s + away_s[-1] + lead_s) - ends
    if end_s - images[-1].adc_s < SAME_S and len(images) > 1 and not declared.readout_s:
        trec[-1] = trec[-2]  # the file stops at its last ADC

    b1_ut = six_digits(b1 / units.ut_to_rad_s(1.0))
    offset_ppm = six_digits(offset / units.ppm_to_rad_s(1.0, b0_t))
    schedule = Schedule(b1_ut, tsat.round(7), offset_ppm, six_digits(flip), trec.round(7))
    schedule = schedule.rows(slice(declared.dummy_images, None))
    if expected:
        plays[declared.dummy_images] += declared.dummy_images
        _check_plays(plays[declared.dummy_images :], schedule, expected)
    return Reduced(schedule, delay_s, bool(spoiled.all()))


def _numbers(saturation: Recognized | None) -> tuple[float, ...]:
    """Its start, length, amplitude and offset."""
    if saturation is None:
        return (0.0,) * 4
    amplitude_rad_s, offset_rad_s = map(float, saturation.pulse[:2])
    return saturation.start_s, saturation.tsat_s, abs(amplitude_rad_s), offset_rad_s


@contextlib.contextmanager
def _in_image(index: int) -> Iterator[None]:
    try:
        yield
    except IrreducibleError as reason:
        raise IrreducibleError(f"image {index + 1} {reason}") from None


def _shot(image: Image, follows: bool, declared: Declared, expected: Acquisition | None) -> _Shot:
    """`follows` says whether the last image's readout ends among this one's pulses."""
    standard = expected.protocol.standard if expected else None
    before, after = standard[1].pulses_around_adc if standard else declared.readout_pulses
    pulses = image.pulses
    flip_deg = declared.flip_deg
    centres_s = [image.adc_s]
    if flip_deg is None:
        readout = pulses[after * follows :][-before:]
        pulses = pulses[after * follows : -before]
        if not (len(readout) == before and image.is_excited) or any(
            pulse.rf.offset_rad_s or pulse.duration_s > LONGEST_EXCITATION_S for pulse in readout
        ):
            others = "" if before == 1 else f" with the {before} pulses of the scenario's readout"
            raise IrreducibleError(f"has no excitation{others}, so its flip angle is not there")
        flip_deg = float(np.degrees(abs(readout[0].area_rad)))
        if standard:
            _check_readout(readout, standard[1])
        centres_s = _repetitions_s(pulses, readout, after)
        size = len(pulses) + before + after
        is_uneven = len(centres_s) > 1 and np.ptp(np.diff(centres_s)) > 2 * SAME_S
        if size % len(centres_s) or is_uneven:
            raise IrreducibleError(f"has {len(pulses)} pulses before its excitation, not all alike")
        pulses = pulses[size - size // len(centres_s) :]

    saturation = recognize(pulses, image.spoilers_s) if pulses else None
    if saturation and standard:
        check_same(saturation, standard[0])
    spoiled = not pulses or any(time_s > pulses[-1].start_s for time_s in image.spoilers_s)
    return _Shot(saturation, flip_deg, centres_s[-1], len(centres_s), centres_s[0], spoiled)


def _repetitions_s(earlier: list[Pulse], readout: list[Pulse], after: int) -> list[float]:
    """The centre of the first excitation in each play of an image, the recorded one last.

    Earlier plays hold pulses like the last one before the ADC.
    """
    alike = [index for index, pulse in enumerate(readout) if pulse.is_like(readout[-1])]
    marks = [index for index, pulse in enumerate(earlier) if pulse.is_like(readout[-1])]
    firsts = [earlier[index - alike[0]] for index in marks[:: len(alike) + after]]
    return [pulse.centre_s for pulse in (*firsts, readout[0])]


def _check_readout(pulses: list[Pulse], expected: Readout) -> None:
    flip_rad = abs(pulses[0].area_rad)
    for pulse, (time_s, fixed_rad) in zip(pulses, expected.flips):
        late_s = pulse.centre_s - pulses[0].centre_s - time_s
        excess_rad = abs(pulse.area_rad) - (fixed_rad or flip_rad)
        if abs(late_s) > _SAME_READOUT_S or abs(excess_rad) > 1e-3:
            raise IrreducibleError("has other readout pulses than the scenario. Change readout")


def _check_plays(plays: np.ndarray, schedule: Schedule, expected: Acquisition) -> None:
    wanted = np.asarray(expected.plays(schedule))
    for index in np.flatnonzero(plays < wanted if expected.settle_s else plays != wanted)[:1]:
        raise IrreducibleError(
            f"image {index + 1} is played {plays[index]:g} times, and in the scenario "
            f"{wanted[index]}. Change readout.dummy_images or readout.steady_state"
        )

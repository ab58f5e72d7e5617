"""The schedule that a sequence file plays, if it plays one."""

from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.recording import Image, Recording, split_images

_LONGEST_EXCITATION_S = 0.02
_LONGEST_DEAD_TIME_S = 1e-3
_SAME_S = 1e-6


class IrreducibleError(Exception):
    """The file is not continuous saturation and one excitation for each image."""


class Reduced(NamedTuple):
    schedule: Schedule
    delay_s: float | None
    """From saturation to the excitation's centre, if any image is saturated."""
    spoiled: bool
    """Whether a spoiler follows every saturation, as it does in the model."""


def reduce(recording: Recording, b0_t: float, declared_tsat_s: np.ndarray) -> Reduced:
    """Everything comes from the blocks, except where an image has no saturation pulse.

    Such an image is a plain delay, and `declared_tsat_s` says how much of it to call Tsat. That
    choice changes no signal.
    """
    images, end_s = split_images(recording)
    b1, tsat, offset, flip, centre, delay, spoiled = np.transpose(
        [_image(index, image) for index, image in enumerate(images, 1)]
    )
    saturated = b1 > 0
    if saturated.any() and np.ptp(delay[saturated]) > _SAME_S:
        raise IrreducibleError("the time from saturation to excitation differs between images")
    delay_s = round(float(delay[saturated][0]), 7) if saturated.any() else None

    ends = centre - (delay_s or 0)
    room = ends - np.concatenate([[0], [image.adc_s for image in images[:-1]]])
    if declared_tsat_s.size in (1, len(images)):
        tsat = np.where(saturated | ~(declared_tsat_s <= room + _SAME_S), tsat, declared_tsat_s)
    starts = ends - tsat
    # The dead time before the first pulse counts as the end of the last recovery.
    lead_s = starts[0] if delay_s is None else min(starts[0], _LONGEST_DEAD_TIME_S)
    trec = np.append(starts[1:], end_s + lead_s) - ends
    if end_s - images[-1].adc_s < _SAME_S and len(images) > 1:
        trec[-1] = trec[-2]  # the file stops at its last ADC

    # A file keeps six digits of a value in Hz.
    b1_ut, offset_ppm, flip_deg = (
        np.array([float(f"{x:.6g}") for x in values])
        for values in (b1 / units.ut_to_rad_s(1.0), offset / units.ppm_to_rad_s(1.0, b0_t), flip)
    )
    schedule = Schedule(b1_ut, tsat.round(7), offset_ppm, flip_deg, trec.round(7))
    return Reduced(schedule, delay_s, bool(spoiled.all()))


def _image(index: int, image: Image) -> tuple[float, ...]:
    if not image.is_excited or image.pulses[-1][1].waveform.duration_s > _LONGEST_EXCITATION_S:
        raise IrreducibleError(f"image {index} has no excitation, so its flip angle is not there")
    *saturation, (start_s, excitation) = image.pulses
    values, durations_s = excitation.waveform
    flip_deg = np.degrees(abs(excitation.amplitude_rad_s * (values @ durations_s)))
    centre_s = start_s + excitation.waveform.duration_s / 2
    if not saturation:
        return 0, 0, 0, flip_deg, centre_s, 0, True
    if len(saturation) > 1:
        raise IrreducibleError(f"image {index} has {len(saturation)} pulses before its excitation")
    ((begin_s, pulse),) = saturation
    if len(pulse.waveform.values) > 1:
        raise IrreducibleError(f"image {index} has a shaped saturation pulse")
    tsat_s = pulse.waveform.duration_s
    spoiled = any(time_s > begin_s for time_s in image.spoilers_s)
    delay_s = centre_s - begin_s - tsat_s
    return (
        abs(pulse.amplitude_rad_s),
        tsat_s,
        pulse.offset_rad_s,
        flip_deg,
        centre_s,
        delay_s,
        spoiled,
    )

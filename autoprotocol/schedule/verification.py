"""Compares the events that a file plays with those of the model, one by one."""

import cmath
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.schedule import events as e
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.hardware import Hardware
from autoprotocol.schedule.readout import FID_S
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.recording import Recording
from autoprotocol.schedule.shapes import Shape
from autoprotocol.schedule.timeline import Play, plays, with_vendor_readout

_DIGITS = 2e-5  # of a value that a file holds in six
_SAME_RAD = 1e-3
_SAME_SHAPE = 1e-4
_SAME_S = 1e-8
_MOST_ROUNDING = 1e-3  # of a pulse's length


class _Entry(NamedTuple):
    """A pulse or an ADC."""

    time_s: float
    event: e.Rf | e.Adc
    is_after_spoiler: bool
    """Whether a spoiler lies between it and the last pulse, or no pulse comes before it."""
    play: Play | None = None
    is_readout: bool = False
    """Whether it is a readout's pulse, which the model plays at its centre and without a phase."""


def first_difference(
    recording: Recording, schedule: Schedule, acquisition: Acquisition, vendor_s: float | None
) -> str | None:
    """Compare a file with the model. Return a message for the first mismatch, or None.

    Times may differ by the rounding to the rasters, and values by a file's six digits. Phases count
    from the first pulse after a spoiler. A spoiler may lie anywhere between its two neighbours.

    Args:
        recording: The file's events.
        schedule: As NumPy arrays.
        acquisition: The protocol and the scanner.
        vendor_s: For a hybrid file, the time that it declares for each of the vendor's readouts.
    """
    hybrid = vendor_s is not None
    hardware = acquisition.hardware
    lead_s = hardware.up(hardware.rf_dead_time_s)
    expected = _modelled(schedule, acquisition, hybrid)
    reference_rad = 0.0
    for wanted, played in itertools.zip_longest(expected, _played(recording, -lead_s, vendor_s)):
        if wanted is None:
            return "the file goes on after the last image's events"
        assert wanted.play
        name = "ADC" if isinstance(wanted.event, e.Adc) else "pulse"
        where = (
            f"{wanted.play.name}: its {name} at {1000 * (wanted.time_s - wanted.play.start_s):g} ms"
        )
        if played is None or type(played.event) is not type(wanted.event):
            return f"{where} is not in the file"
        if problem := _timing(wanted, played, hardware, hybrid):
            return f"{where} {problem}"
        if isinstance(wanted.event, e.Rf) and isinstance(played.event, e.Rf):
            problem, turn_rad = _waveform(wanted.event, played.event, hardware)
            if wanted.is_after_spoiler or wanted.is_readout:
                reference_rad = turn_rad
            error_rad = math.remainder(turn_rad - reference_rad, math.tau)
            if problem or abs(error_rad) > _SAME_RAD:
                return f"{where} {problem or f'is {math.degrees(error_rad):.3g}° out of phase'}"
    adcs = sum(isinstance(event, e.Adc) for event in recording)
    file_s = float(e.duration_s(recording)) + adcs * (vendor_s or 0.0)
    scan_s = float(acquisition.time_s(schedule))
    # A file ends no sooner than its last ADC and spoiler.
    if not -hardware.raster_s <= file_s - scan_s <= hardware.spoiler_pause_s:
        return f"the file takes {file_s:.6f} s, and the scan {scan_s:.6f} s"
    return None


def _modelled(schedule: Schedule, acquisition: Acquisition, hybrid: bool) -> Iterator[_Entry]:
    is_spoiled = True
    for play in plays(schedule, acquisition):
        for time_s, event in with_vendor_readout(play) if hybrid else play.events:
            time_s += play.start_s
            match event:
                case e.Spoiler():
                    is_spoiled = True
                case e.Adc():
                    if hybrid or play.is_recorded:
                        yield _Entry(time_s, event, is_spoiled, play)
                    is_spoiled |= hybrid
                case e.Rf():
                    yield _Entry(time_s, event, is_spoiled, play)
                    is_spoiled = False
                case (e.Excitation() as pulse) | e.Refocusing(pulse):
                    rf = e.Rf(pulse.amplitude_rad_s, 0.0, pulse.duration_s, pulse.shape)
                    yield _Entry(time_s - pulse.duration_s / 2, rf, is_spoiled, play, True)
                    is_spoiled = False


def _played(recording: Recording, now_s: float, vendor_s: float | None) -> Iterator[_Entry]:
    is_spoiled = True
    for event in recording:
        match event:
            case e.Spoiler():
                is_spoiled = True
            case e.Delay(duration_s):
                now_s += float(duration_s)
            case e.Adc():
                yield _Entry(now_s, event, is_spoiled)
                now_s += vendor_s or 0.0
                is_spoiled |= vendor_s is not None
            case e.Rf():
                yield _Entry(now_s, event, is_spoiled)
                now_s += float(event.duration_s)
                is_spoiled = False


def _timing(wanted: _Entry, played: _Entry, hardware: Hardware, hybrid: bool) -> str | None:
    """Compare the times, and the spoilers before."""
    assert wanted.play
    segment = wanted.play.segment
    is_adc = isinstance(wanted.event, e.Adc)
    tolerance_s = (hardware.raster_s if wanted.is_readout else hardware.rf_raster_s) / 2
    tolerance_s += is_adc * hardware.raster_s
    if is_adc and not hybrid:
        # It opens when the pulse has ended. What a readout's signal loses until then, the fully
        # relaxed image loses too.
        tolerance_s += FID_S / 2 + hardware.rf_pause_s
        if readout := segment.readout:
            tolerance_s += readout.epi.echo_s if readout.epi else readout.pulse_s / 2
    if abs(late_s := played.time_s - wanted.time_s) > tolerance_s + _SAME_S:
        return f"is {1000 * abs(late_s):.4g} ms {'late' if late_s > 0 else 'early'}"
    is_left_to_vendor = is_adc and hybrid and segment.playback
    if wanted.is_after_spoiler != played.is_after_spoiler and not is_left_to_vendor:
        return f"has {'a' if played.is_after_spoiler else 'no'} spoiler before it"
    return None


def _waveform(wanted: e.Rf, played: e.Rf, hardware: Hardware) -> tuple[str | None, float]:
    """Compare two pulses. Return a message or None, and by how much the played one is turned."""
    duration_s = float(wanted.duration_s)
    rounding = min(hardware.rf_raster_s / duration_s, _MOST_ROUNDING)
    # A tick that holds the edge between two steps plays their mean.
    blur = rounding * wanted.shape.peak * (len(wanted.shape) > 1)
    distance, gain = _match(wanted.shape, played.shape)
    signed = float(wanted.amplitude_rad_s) * cmath.exp(1j * float(wanted.phase_rad))
    as_played = float(played.amplitude_rad_s) * cmath.exp(1j * float(played.phase_rad)) * gain
    turn_rad = cmath.phase(as_played) - cmath.phase(signed)
    if distance > _SAME_SHAPE + blur:
        return "has another shape", turn_rad
    ut = 1 / units.GAMMA_RAD_S_PER_UT
    for quantity, unit, value, modelled, relative in (
        ("length", "ms", 1000 * played.duration_s, 1000 * duration_s, rounding),
        ("B1", "µT", abs(as_played) * ut, abs(signed) * ut, _DIGITS + blur),
        ("offset", "Hz", played.offset_rad_s / math.tau, wanted.offset_rad_s / math.tau, _DIGITS),
    ):
        if not math.isclose(value, modelled, rel_tol=relative, abs_tol=1e-6):
            return f"has {quantity} {value:.6g} {unit}, not {modelled:.6g} {unit}", turn_rad
    return None, turn_rad


@functools.lru_cache(maxsize=64)
def _match(wanted: Shape, played: Shape) -> tuple[float, complex]:
    """Fit played = gain × wanted by least squares.

    Returns:
        The largest difference that is left between their running integrals, in a time from 0 to 1;
        and the gain.
    """
    ends = [shape.shares.cumsum() for shape in (wanted, played)]
    edges = np.union1d(0.0, np.concatenate(ends))
    widths = np.diff(edges)
    first, second = (
        shape.values[np.searchsorted(end[:-1], edges[:-1] + widths / 2)]
        for shape, end in zip((wanted, played), ends)
    )
    gain = complex((second * first.conj()) @ widths / (np.abs(first) ** 2 @ widths))
    return float(np.abs(np.cumsum((second - gain * first) * widths)).max()), gain

"""The events of any protocol, written as a Pulseq file.

The model's spoilers, excitations and ADCs take no time. Here they take theirs out of the delays
around them, so that each pulse and each excitation's centre falls where the model has it.
"""

import math
from pathlib import Path

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.blocks import ADC_DEAD_TIME_S, Blocks, OverlapError, file_hz
from autoprotocol.formats.pulseq.definitions import definitions
from autoprotocol.formats.pulseq.epi import write_echo_train
from autoprotocol.formats.pulseq.version_131 import write_131
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.events import Adc, Excitation, Refocusing, Rf, Spoiler
from autoprotocol.schedule.protocol import Protocol
from autoprotocol.schedule.readout import FID_S, vendor_length_s
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.timeline import Play, Timed, plays, with_vendor_readout

_FID_SAMPLES = 16
_PSEUDO_ADC_S = 1e-3
_RF_SPOILING_RAD = math.radians(117)
_MOST_ROUNDING = 1e-3  # of a pulse's length
_SAME_S = 1e-9
_NAMES = {Rf: "pulse", Excitation: "excitation", Refocusing: "refocusing pulse", Adc: "ADC"}


def write_pulseq(
    path: Path, schedule: Schedule, acquisition: Acquisition, version: str, hybrid: bool = False
) -> None:
    """Write a Pulseq file.

    Args:
        path: The file.
        schedule: As NumPy arrays, on the raster.
        acquisition: The protocol and the scanner.
        version: "1.5", "1.4.1" or "1.3.1".
        hybrid: Call the vendor's readout with a pseudo-ADC, in place of each `Readout` block.

    Raises:
        InputError: If events overlap, or no file can hold one of them.
    """
    sequence = lay_out(schedule, acquisition, hybrid).sequence
    for key, value in definitions(schedule, acquisition, hybrid).items():
        sequence.set_definition(key, value)
    if version == "1.3.1":
        write_131(path, sequence)
    else:
        sequence.write(str(path), check_timing=False, v141_compat=version == "1.4.1")


def lay_out(schedule: Schedule, acquisition: Acquisition, hybrid: bool) -> Blocks:
    """Place every event in a block. The arguments and errors are those of `write_pulseq`."""
    writer = _Writer(acquisition, hybrid)
    for play in plays(schedule, acquisition):
        writer.write(play)
    writer.finish(float(acquisition.time_s(schedule)))
    writer.blocks.check_timing()
    return writer.blocks


def check_segment_files(acquisition: Acquisition, hybrid: bool) -> None:
    """Refuse a protocol in which a file's own events could not be written, whatever is learned."""
    for segment in acquisition.protocol.segments:
        if segment.playback:
            alone = Acquisition(acquisition.b0_t, Protocol([segment]), acquisition.hardware)
            lay_out(segment.playback.schedule, alone, hybrid)


class _Writer:
    """Turns one image after another into blocks.

    A spoiler waits until the next event shows how much room it has, and then follows the event
    before it at once. Without RF, it does not matter when in a delay it is played.
    """

    def __init__(self, acquisition: Acquisition, hybrid: bool) -> None:
        self._hardware = hardware = acquisition.hardware
        self._hybrid = hybrid
        # The first pulse's dead time comes out of the last recovery.
        self._dead_s = hardware.up(hardware.rf_dead_time_s)
        self.blocks = Blocks(hardware, -self._dead_s)
        # Equal spoilers on both sides of a preparation's pulse would make an echo.
        self._alternates = not acquisition.protocol.standard
        self._x_sign = 1
        self._is_spoiler_due = False
        self._is_transverse = False
        self._accumulated_rad = 0.0
        """The phase that pulses have run up by their offsets."""
        self._receiver_rad = 0.0
        self._shots = 0

    def write(self, play: Play) -> None:
        """Append one image."""
        self._play = play
        self._shots = 0
        if (adcs := sum(isinstance(event, Adc) for _, event in play.events)) != 1:
            raise InputError(f"{play.name} has {adcs} ADCs, and needs one. Give it one Readout.")
        if self._is_spoiler_due or not self._is_transverse:
            self._accumulated_rad = 0.0
        for timed in with_vendor_readout(play) if self._hybrid else play.events:
            try:
                self._write_event(play.start_s + timed.time_s, timed)
            except OverlapError as error:
                where = f"its {_NAMES[type(timed.event)]} at {1000 * timed.time_s:.6g} ms"
                raise InputError(f"{play.name}: {where} {error}. {self._remedy(timed)}") from None
            except InputError as error:
                raise InputError(f"{play.name}: {error}") from None

    def finish(self, scan_s: float) -> None:
        """Append the last spoiler and recovery. The file is longer if its last block needs that."""
        spoiler_s = self._is_spoiler_due * self._is_transverse * self._hardware.shortest_spoiler_s
        self._wait_until(max(scan_s - self._dead_s, self.blocks.end_s + spoiler_s))

    def _write_event(self, time_s: float, timed: Timed) -> None:
        match event := timed.event:
            case Spoiler():
                self._is_spoiler_due = True
            case Rf():
                self._write_rf(time_s, event)
            case Excitation():
                self._receiver_rad = _RF_SPOILING_RAD * self._shots * (self._shots + 1) / 2
                self._shots += 1
                self._write_turn(time_s, event, "excitation", self._receiver_rad)
            case Refocusing(pulse):
                half_s = pulse.duration_s / 2 + self._dead_s
                self._wait_until(time_s - half_s - self._hardware.shortest_spoiler_s)
                self.blocks.crush()
                self._write_turn(time_s, pulse, "refocusing", math.pi / 2)
                self.blocks.crush()
            case Adc() if self._hybrid:
                self._write_pseudo_adc(time_s)
            case Adc():
                self._write_adc(time_s)

    def _write_rf(self, start_s: float, rf: Rf) -> None:
        hardware = self._hardware
        if not np.isfinite(np.hstack([*rf[:3], rf.phase_rad, rf.shape.values])).all():
            raise InputError("a pulse has a value that is not finite. Check its block's events.")
        exact_s = float(rf.duration_s)
        duration_s = _rounded(exact_s, hardware.rf_raster_s)
        if not abs(duration_s - exact_s) <= _MOST_ROUNDING * exact_s:
            raise InputError(
                f"a pulse of {1e6 * exact_s:.6g} µs cannot be played. Make its length a positive "
                f"multiple of scanner.rf_raster_s, {1e6 * hardware.rf_raster_s:g} µs."
            )
        # Blocks start on their raster, and the pulse's delay in its block is on the finer one.
        start_s = _rounded(start_s, hardware.rf_raster_s)
        block_s = -hardware.up(hardware.rf_dead_time_s - start_s - _SAME_S)
        delay_s = max(round(start_s - block_s, 9), hardware.rf_dead_time_s)
        self._wait_until(block_s)
        self._receiver_rad = self._accumulated_rad + float(rf.phase_rad)
        played = rf._replace(duration_s=duration_s, phase_rad=self._receiver_rad)
        self.blocks.pulse(played, delay_s, "saturation")
        self._accumulated_rad += units.hz_to_rad_s(file_hz(float(rf.offset_rad_s))) * duration_s
        self._is_transverse = True

    def _write_turn(self, centre_s: float, pulse: Excitation, use: str, phase_rad: float) -> None:
        readout = self._play.segment.readout
        select = readout.epi.select if readout and readout.epi else None
        delay_s = select.ramp_s if select else self._dead_s
        self._wait_until(centre_s - pulse.duration_s / 2 - delay_s)
        # A flip of 0 still needs a pulse, to mark the image.
        amplitude_rad_s = pulse._replace(flip_rad=pulse.flip_rad or 1e-9).amplitude_rad_s
        rf = Rf(amplitude_rad_s, 0.0, pulse.duration_s, pulse.shape, phase_rad)
        self.blocks.pulse(rf, delay_s, use, select)
        self._is_transverse = True

    def _write_adc(self, time_s: float) -> None:
        play = self._play
        if (readout := play.segment.readout) and readout.epi:
            write_echo_train(self.blocks, readout.epi, play.image if play.is_recorded else None)
            return
        self._wait_until(max(time_s - FID_S / 2 - ADC_DEAD_TIME_S, self.blocks.end_s))
        if play.is_recorded:
            self.blocks.adc(_FID_SAMPLES, FID_S, self._receiver_rad)

    def _write_pseudo_adc(self, time_s: float) -> None:
        segment = self._play.segment
        assert segment.readout
        blocks = self.blocks
        raster_s = self._hardware.raster_s
        if segment.playback and blocks.room_s(time_s) < 2 * raster_s - _SAME_S:
            self._is_spoiler_due = False  # the file has none here, and leaves it to the vendor
        # The block of a pulse that ends off the raster can end up to a tick later than it needs.
        self._wait_until(max(time_s, min(blocks.end_s, time_s + raster_s)))
        start_s = blocks.end_s
        blocks.adc(1, _PSEUDO_ADC_S)
        blocks.end_s = round(start_s + vendor_length_s(segment.readout, self._hardware), 9)
        self._is_transverse = False

    def _wait_until(self, time_s: float) -> None:
        if self._is_spoiler_due:
            self._spoil(self.blocks.room_s(time_s))
        self.blocks.wait_until(time_s)

    def _spoil(self, room_s: float) -> None:
        """Write the spoiler that is due. One with nothing to spoil is dropped if it lacks room."""
        hardware = self._hardware
        least_s = hardware.shortest_spoiler_s
        # An excitation's start is rounded to the raster, which can take one tick.
        is_enough = room_s >= least_s - hardware.raster_s - _SAME_S
        if self._is_transverse and self._play.segment.playback:  # its own may be shorter than ours
            least_s = 2 * hardware.raster_s
            is_enough = room_s >= least_s - _SAME_S
        if is_enough:
            self.blocks.spoil(room_s, self._x_sign)
            self._x_sign *= -1 if self._alternates else 1
        elif self._is_transverse:
            raise OverlapError(
                f"lacks {1000 * (least_s - room_s):.4g} ms for the spoiler before it"
            )
        self._is_spoiler_due = False
        self._is_transverse = False

    def _remedy(self, timed: Timed) -> str:
        hardware = self._hardware
        is_readout = not isinstance(timed.event, Rf)
        if self._play.segment.playback and is_readout and not self._hybrid:
            return "Its file leaves no time for our readout, so use pulseq-hybrid."
        if self._play.segment.playback:
            return (
                "Check scanner.rf_dead_time_s and rf_ringdown_s against those of its file, and "
                "that readout.duration_s holds the readout."
            )
        if is_readout:
            return "Lengthen the readout's delay_s, spacing_s or echo_s."
        return (
            f"Lengthen the delay before it. Two pulses need {1000 * hardware.rf_pause_s:g} ms "
            f"between them, and a spoiler {1000 * hardware.shortest_spoiler_s:g} ms more."
        )


def _rounded(time_s: float, raster_s: float) -> float:
    """Round a time to a raster. One that is on it keeps every digit."""
    nearest_s = round(round(time_s / raster_s) * raster_s, 9)
    return time_s if abs(nearest_s - time_s) < 1e-13 else nearest_s

"""Events to a Pulseq file.

The model's spoilers, excitations and ADCs take no time. Here they take theirs out of the delays
around them, so that each saturation and each excitation's centre falls where the model has it.
"""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pypulseq

from autoprotocol import units
from autoprotocol.formats.pulseq.version_131 import write_131
from autoprotocol.schedule.events import (
    Acquisition,
    Adc,
    Delay,
    Event,
    Excitation,
    Rf,
    Spoiler,
    compile_events,
)
from autoprotocol.schedule.limits import RASTER_S
from autoprotocol.schedule.record import Schedule

# Durations in ticks of the raster.
_DEAD = 10
_RINGDOWN = 3
_EXCITATION = 150  # a shorter one saturates a semisolid pool, and a longer one feels B0
_ADC = 64
_SPOILER = 600
_RAMP = 30
_SPOILER_MT_M = 25
_ADC_SAMPLES = 16

_SYSTEM = {
    "max_grad": 40,
    "grad_unit": "mT/m",
    "max_slew": 130,
    "slew_unit": "T/m/s",
    "rf_dead_time": _DEAD * RASTER_S,
    "rf_ringdown_time": _RINGDOWN * RASTER_S,
    "adc_dead_time": RASTER_S,
    "gamma": units.GAMMA_HZ_PER_UT * 1e6,
}


def write_pulseq(path: Path, schedule: Schedule, acquisition: Acquisition, version: str) -> None:
    """Version 1.5, 1.4.1 or 1.3.1. It plays the saturation and one unencoded FID for each image."""
    timeline = _Timeline()
    events = compile_events(schedule, acquisition)
    for image in range(schedule.images):
        for event in events:
            fields = (np.broadcast_to(field, schedule.images)[image] for field in event)
            timeline.add(type(event)(*fields))
    sequence = timeline.finish()

    definitions: dict[str, Any] = {
        "B0": acquisition.b0_t,
        "FREQ": units.t_to_mhz(acquisition.b0_t),
        "num_meas": schedule.images,
        "n_pulses": 1,
        "td": 0,
        "DCsat": 1,
        "offsets_ppm": schedule.offset_ppm,
        "Tsat": schedule.tsat_s,
        "tp": schedule.tsat_s,
        "Trec": schedule.trec_s,
        "B1pa": schedule.b1_ut,
        "B1rms": schedule.b1_ut,
        "seq_id_string": "autoprotocol",
    }
    for key, value in definitions.items():
        sequence.set_definition(key, value)
    passed, problems = sequence.check_timing()
    assert passed, problems
    if version == "1.3.1":
        write_131(path, sequence)
    else:
        sequence.write(str(path), v141_compat=version == "1.4.1")


class _Timeline:
    """Keeps the model's clock, `now`, beside the end of the last block, `written`."""

    def __init__(self) -> None:
        self.system = pypulseq.Opts(**_SYSTEM)
        self.sequence = pypulseq.Sequence(self.system)
        self.now = 0
        self.written = -_DEAD  # the first pulse's dead time comes out of the last recovery
        self.spoiler_due = False

    def add(self, event: Event) -> None:
        match event:
            case Rf(amplitude, offset, duration):
                ticks = _ticks(float(duration))
                if amplitude and ticks:
                    angle, hz = float(amplitude * duration), units.rad_s_to_hz(float(offset))
                    self._pulse(self.now, ticks, angle, hz, "saturation")
                else:
                    self._wait_until(self.now + ticks)
                self.now += ticks
            case Delay(duration):
                self.now += _ticks(float(duration))
            case Spoiler():
                self.spoiler_due = True  # as long as the next event leaves room for
            case Excitation(flip):
                start = self.now - _EXCITATION // 2
                # A flip of 0 still needs a pulse, to mark the image.
                self._pulse(start, _EXCITATION, float(flip) or 1e-9, 0, "excitation")
            case Adc():
                adc = pypulseq.make_adc(
                    _ADC_SAMPLES, duration=_ADC * RASTER_S, delay=RASTER_S, system=self.system
                )
                self._block(_ADC + 2, adc)

    def finish(self) -> pypulseq.Sequence:
        self._wait_until(self.now - _DEAD)
        return self.sequence

    def _pulse(self, start: int, ticks: int, angle_rad: float, offset_hz: float, use: str) -> None:
        self._wait_until(start - _DEAD)
        pulse = pypulseq.make_block_pulse(
            angle_rad,
            delay=self.system.rf_dead_time,
            duration=ticks * RASTER_S,
            freq_offset=offset_hz,
            system=self.system,
            use=use,
        )
        self._block(_DEAD + ticks + _RINGDOWN, pulse)

    def _wait_until(self, tick: int) -> None:
        if self.spoiler_due:
            self.spoiler_due = False
            ticks = min(_SPOILER, tick - self.written)
            # Simulators see a spoiler only when it is on all three axes.
            gradients = (
                pypulseq.make_trapezoid(
                    axis,
                    amplitude=_SPOILER_MT_M * 1e-3 * self.system.gamma,
                    flat_time=(ticks - 2 * _RAMP) * RASTER_S,
                    rise_time=_RAMP * RASTER_S,
                    system=self.system,
                )
                for axis in "xyz"
            )
            self._block(ticks, *gradients)
        assert tick >= self.written, "events overlap"
        if tick > self.written:
            self._block(tick - self.written)

    def _block(self, ticks: int, *events: SimpleNamespace) -> None:
        self.sequence.add_block(*events, pypulseq.make_delay(ticks * RASTER_S))
        self.written += ticks


def _ticks(duration_s: float) -> int:
    return math.floor(duration_s / RASTER_S + 0.5)

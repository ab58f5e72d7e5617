"""Pulseq blocks, each placed at its time."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pypulseq

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.rf import RfEvents, without_offsets
from autoprotocol.schedule.epi import Trapezoid
from autoprotocol.schedule.events import Rf
from autoprotocol.schedule.hardware import SPOILER_S, Hardware

ADC_DEAD_TIME_S = 10e-6
_SAME_S = 1e-9


class OverlapError(InputError):
    """An event must start before the one before it has ended. The caller adds the remedy."""


class Blocks:
    """A sequence that is written up to `end_s`, on the model's clock."""

    def __init__(self, hardware: Hardware, start_s: float) -> None:
        self.hardware = hardware
        self.end_s = start_s
        self.system = pypulseq.Opts(
            max_grad=hardware.max_gradient_mt_m,
            grad_unit="mT/m",
            max_slew=hardware.max_slew_t_m_s,
            slew_unit="T/m/s",
            rf_dead_time=hardware.rf_dead_time_s,
            rf_ringdown_time=hardware.rf_ringdown_s,
            adc_dead_time=ADC_DEAD_TIME_S,
            rf_raster_time=hardware.rf_raster_s,
            grad_raster_time=hardware.raster_s,
            block_duration_raster=hardware.raster_s,
            gamma=units.GAMMA_HZ_PER_UT * 1e6,
        )
        self.sequence = pypulseq.Sequence(self.system, use_block_cache=False)
        self._rf_events = RfEvents(self.sequence)

    def add(self, duration_s: float, *events: SimpleNamespace) -> None:
        """Append a block, whose duration is rounded up to the raster."""
        duration_s = self.hardware.up(duration_s)
        self.sequence.add_block(*events, pypulseq.make_delay(duration_s))
        self.end_s = round(self.end_s + duration_s, 9)

    def room_s(self, time_s: float) -> float:
        """The free time before the raster's nearest tick. It is negative if that has passed."""
        return float(self.hardware.nearest(np.asarray(time_s))) - self.end_s

    def wait_until(self, time_s: float) -> None:
        """Append a delay, or raise `OverlapError` if this time has passed."""
        room_s = self.room_s(time_s)
        if room_s < -_SAME_S:
            raise OverlapError(f"lacks {-1000 * room_s:.4g} ms after the event before it")
        if room_s > _SAME_S:
            self.add(room_s)

    def spoil(self, room_s: float, x_sign: int) -> None:
        """Append a spoiler on all three axes, since simulators see no other kind.

        Args:
            room_s: The most that it may take. Below the hardware's `shortest_spoiler_s`, it has the
                largest area that the scanner allows.
            x_sign: The polarity on that axis.
        """
        hardware = self.hardware
        duration_s = min(hardware.up(SPOILER_S), room_s)
        shape = self._crusher(duration_s)
        if duration_s < hardware.shortest_spoiler_s - hardware.raster_s - _SAME_S:
            half_s = hardware.raster_s * (round(duration_s / hardware.raster_s) // 2)
            ramp_s = min(hardware.ramp_s(hardware.max_gradient_mt_m), half_s)
            mt_m = min(hardware.max_gradient_mt_m, 1e3 * hardware.max_slew_t_m_s * ramp_s)
            hz_m = 0.999e-3 * mt_m * self.system.gamma  # six digits must not round it up
            shape = Trapezoid(hz_m, ramp_s, hardware.up(duration_s - 2 * ramp_s))
        signs = {"x": x_sign, "y": 1, "z": 1}
        self.add(duration_s, *(self.gradient(axis, shape, sign) for axis, sign in signs.items()))

    def crush(self) -> None:
        """Append one of the two gradients around a refocusing pulse."""
        duration_s = self.hardware.shortest_spoiler_s
        self.add(duration_s, self.gradient("z", self._crusher(duration_s)))

    def _crusher(self, duration_s: float) -> Trapezoid:
        ramp_s = self.hardware.spoiler_ramp_s
        hz_m = self.hardware.spoiler_mt_m * 1e-3 * self.system.gamma
        return Trapezoid(hz_m, ramp_s, self.hardware.up(duration_s - 2 * ramp_s))

    def adc(self, samples: int, duration_s: float, phase_rad: float = 0) -> None:
        """Append an ADC with its dead times."""
        event = pypulseq.make_adc(
            samples,
            delay=ADC_DEAD_TIME_S,
            duration=duration_s,
            phase_offset=phase_rad % math.tau,
            system=self.system,
        )
        self.add(duration_s + 2 * ADC_DEAD_TIME_S, event)

    def gradient(
        self, axis: str, shape: Trapezoid, sign: int = 1, delay_s: float = 0
    ) -> SimpleNamespace:
        """Make a gradient event."""
        return pypulseq.make_trapezoid(
            axis,
            amplitude=sign * shape.amplitude_hz_m,
            flat_time=shape.flat_s,
            rise_time=shape.ramp_s,
            delay=delay_s,
            system=self.system,
        )

    def pulse(self, rf: Rf, delay_s: float, use: str, select: Trapezoid | None = None) -> None:
        """Append a pulse and its ringdown.

        Args:
            rf: Its phase is the file's. The amplitude's sign and the phase of a shape of one step
                are added to it. Its duration is on the RF raster.
            delay_s: From the block's start to the pulse's.
            use: Pulseq's word for its purpose.
            select: A slice gradient, whose flat top is as long as the pulse.
        """
        amplitude_rad_s = float(rf.amplitude_rad_s)
        duration_s = float(rf.duration_s)
        turn_rad = np.angle(amplitude_rad_s * (rf.shape.values[0] if len(rf.shape) == 1 else 1))
        event = self._rf_events.make(
            rf.shape,
            abs(amplitude_rad_s),
            duration_s,
            delay=delay_s,
            freq_offset=file_hz(float(rf.offset_rad_s)),
            phase_offset=float(rf.phase_rad + turn_rad) % math.tau,
            use=use,
        )
        if select:
            self.add(delay_s + duration_s + select.ramp_s, event, self.gradient("z", select))
        else:
            self.add(delay_s + duration_s + self.hardware.rf_ringdown_s, event)

    def check_timing(self) -> None:
        """Run pypulseq's check of rasters and dead times on one block of each kind."""
        sample = copy.copy(self.sequence)
        kinds = {without_offsets(sample, index): index for index in sample.block_events}
        sample.block_events = {index: sample.block_events[index] for index in kinds.values()}
        for problem in sample.check_timing()[1][:1]:
            raise InputError(
                f"the {problem.field} of the {problem.event} in block {problem.block} fails "
                f"Pulseq's timing check with {problem.error_type}. Put each duration on the raster."
            )


def file_hz(offset_rad_s: float) -> float:
    """A frequency as a file holds it, in six digits."""
    return float(f"{units.rad_s_to_hz(offset_rad_s):.6g}")

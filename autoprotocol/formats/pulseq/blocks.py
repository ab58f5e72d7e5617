"""Pulseq blocks, each placed at its time."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import pypulseq

from autoprotocol import units
from autoprotocol.formats.pulseq.rf import BlockShapes, with_enough_steps
from autoprotocol.schedule.epi import Trapezoid
from autoprotocol.schedule.hardware import Hardware
from autoprotocol.schedule.shapes import Shape

ADC_DEAD_TIME_S = 10e-6
_LONGEST_SPOILER_S = 6e-3


class Blocks:
    """A sequence that is written up to `end_s`, on the model's clock."""

    def __init__(self, hardware: Hardware, start_s: float) -> None:
        self.on, self.end_s = hardware, start_s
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
        self.block_shapes = BlockShapes(self.sequence)
        self.spoiler_due = False

    def add(self, duration_s: float, *events: SimpleNamespace) -> None:
        duration_s = self.on.up(duration_s)
        self.sequence.add_block(*events, pypulseq.make_delay(duration_s))
        self.end_s = round(self.end_s + duration_s, 9)

    def wait_until(self, time_s: float) -> None:
        """A spoiler that is due comes first, as long as there is room for."""
        time_s = float(self.on.nearest(np.asarray(time_s)))
        if self.spoiler_due:
            self.spoiler_due = False
            # Simulators see a spoiler only when it is on all three axes.
            self.crush("xyz", min(self.on.up(_LONGEST_SPOILER_S), time_s - self.end_s))
        assert time_s >= self.end_s - 1e-9, "events overlap"
        if time_s > self.end_s + 1e-9:
            self.add(time_s - self.end_s)

    def crush(self, axes: str, duration_s: float) -> None:
        ramp_s = self.on.spoiler_ramp_s
        hz_m = self.on.spoiler_mt_m * 1e-3 * self.system.gamma
        shape = Trapezoid(hz_m, ramp_s, self.on.up(duration_s - 2 * ramp_s))
        self.add(duration_s, *(self.gradient(axis, shape) for axis in axes))

    def adc(self, samples: int, duration_s: float, phase_rad: float = 0) -> None:
        event = pypulseq.make_adc(
            samples,
            delay=ADC_DEAD_TIME_S,
            duration=duration_s,
            phase_offset=phase_rad % (2 * math.pi),
            system=self.system,
        )
        self.add(duration_s + 2 * ADC_DEAD_TIME_S, event)

    def gradient(self, axis: str, shape: Trapezoid, sign: int = 1, delay_s: float = 0) -> Any:
        return pypulseq.make_trapezoid(
            axis,
            amplitude=sign * shape.amplitude_hz_m,
            flat_time=shape.flat_s,
            rise_time=shape.ramp_s,
            delay=delay_s,
            system=self.system,
        )

    def pulse(
        self,
        start_s: float,
        duration_s: float,
        amplitude_rad_s: float,
        shape: Shape,
        select: Trapezoid | None = None,
        **keys: Any,
    ) -> None:
        """The amplitude is the RMS. Its sign and a block's own phase go into the phase offset.

        A shape's phase is negated, as pulseq-cest and BMCTool do again when they read it.
        """
        lead_s = select.ramp_s if select else self.on.up(self.on.rf_dead_time_s)
        tail_s = select.ramp_s if select else self.on.up(self.on.rf_ringdown_s)
        self.wait_until(start_s - lead_s)
        keys |= {"delay": lead_s, "system": self.system}
        own = np.angle(amplitude_rad_s * (shape.values[0] if len(shape.values) == 1 else 1))
        keys["phase_offset"] = float(keys.get("phase_offset", 0) + own) % (2 * math.pi)
        if len(shape.values) == 1:
            rf = pypulseq.make_block_pulse(
                abs(amplitude_rad_s) * duration_s, duration=duration_s, **keys
            )
            self.block_shapes.assign(rf)
        else:
            values = with_enough_steps(shape.values, round(duration_s / self.on.rf_raster_s))
            rf = pypulseq.make_arbitrary_rf(
                units.rad_s_to_hz(abs(amplitude_rad_s)) * values.conj(),
                1,
                dwell=duration_s / len(values),
                no_signal_scaling=True,
                center=duration_s / 2,
                **keys,
            )
        self.add(
            lead_s + duration_s + tail_s, rf, *([self.gradient("z", select)] if select else [])
        )

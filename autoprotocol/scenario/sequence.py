"""The sections of a scenario that say how a schedule is played."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import model_validator

from autoprotocol import units
from autoprotocol.scenario.values import Section, number_within, pulse_of, whole_within
from autoprotocol.schedule import readout, saturation, shapes
from autoprotocol.schedule.epi import design_epi
from autoprotocol.schedule.events import ISOCHROMATS
from autoprotocol.schedule.hardware import PRESET_MHZ, PRESETS, Hardware

_TRAIN = {"pulse_s": 0.1, "gap_s": 0.1, "spoil": False, "isochromats": ISOCHROMATS}
_SHAPED = _TRAIN | {"samples": shapes.SAMPLES}
PULSE_KEYS: dict[str, Mapping[str, Any]] = {
    "cw": {},
    "block": _TRAIN,
    "gaussian": _SHAPED,
    "sinc-gauss": _SHAPED,
    "spin-lock": _TRAIN,
    "spin-lock-cw": {"isochromats": ISOCHROMATS},
}
"""The keys that each pulse takes, with their defaults."""
PULSES = tuple(PULSE_KEYS)

READOUT_KEYS: dict[str, Mapping[str, Any]] = {
    "single": {},
    "epi": {"pulse_s": 0.0025, "fov_mm": 220, "matrix": 64, "slice_mm": 5, "bandwidth_hz": 2600},
    "spin-echo": {"pulse_s": readout.PULSE_S, "echo_s": 0.02},
    "gre-train": {"pulse_s": readout.PULSE_S, "shots": 64, "spacing_s": 0.005, "centre_shot": 1},
}
_SLICE_STEPS = 250

_B1 = Annotated[float, number_within(1e-3, 1e3)]
_Short = Annotated[float, number_within(0, 0.01)]


def _filled(raw: Any, defaults: Mapping[str, Any]) -> Any:
    return {**defaults, **{key: value for key, value in raw.items() if value is not None}}


class Scanner(Section):
    b0_t: Annotated[float, number_within(0.01, 30)] | None = None
    """The field. Give this or `frequency_mhz`."""
    frequency_mhz: Annotated[float, number_within(0.4, 1300)] | None = None
    """As the scanner shows it. A Siemens "3 T" is 123.25."""
    target: Literal["pulseq", "pulseq-hybrid", "bruker"] = "pulseq"
    """What is to play the schedule. `optimize` designs only what it can play."""
    preset: Literal["siemens-3t", "siemens-7t", "bruker"] | None = None
    """Fills in generic limits. Any key that you give replaces its value."""
    max_b1_peak_ut: _B1 | None = None
    """Of all RF."""
    max_pulse_s: Annotated[float, number_within(1e-4, 100)] | None = None
    """Of a saturation pulse."""
    max_duty_cycle: Annotated[float, number_within(0.01, 1)] | None = None
    """`pulse_s` over a train's period, or else Tsat over TR."""
    max_b1_rms_ut: _B1 | None = None
    """Of all RF, over the scan."""
    max_b1_rms_10s_ut: _B1 | None = None
    """Of all RF, over any 10 s."""
    max_offset_ppm: Annotated[float, number_within(0, 2000)] | None = None
    """Of either sign."""
    max_gradient_mt_m: Annotated[float, number_within(5, 5000)] = Hardware().max_gradient_mt_m
    """On each axis."""
    max_slew_t_m_s: Annotated[float, number_within(20, 50_000)] = Hardware().max_slew_t_m_s
    """On each axis."""
    raster_s: Annotated[float, number_within(1e-6, 1e-4)] = Hardware().raster_s
    """Of blocks and gradients. Times are multiples of it. A Siemens preset needs the default."""
    rf_raster_s: Annotated[float, number_within(1e-6, 1e-4)] = Hardware().rf_raster_s
    """Of a pulse's steps. A Siemens preset needs the default."""
    rf_dead_time_s: _Short = Hardware().rf_dead_time_s
    """Before each pulse."""
    rf_ringdown_s: _Short = Hardware().rf_ringdown_s
    """After each pulse."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, raw: Any) -> Any:
        match raw:
            case {"preset": str(preset)} if preset in PRESETS:
                field = {} if "b0_t" in raw else {"frequency_mhz": PRESET_MHZ.get(preset)}
                return _filled(raw, PRESETS[preset] | field)
        return raw

    @property
    def field_t(self) -> float:
        return self.b0_t or units.mhz_to_t(self.frequency_mhz or 0)

    @property
    def intended_target(self) -> str:
        """The Bruker preset stands for that target too, unless a hybrid file is asked for."""
        return "bruker" if self.preset == "bruker" and self.target == "pulseq" else self.target

    @property
    def is_siemens(self) -> bool:
        return (self.preset or "").startswith("siemens")

    @property
    def hardware(self) -> Hardware:
        return Hardware(**self.model_dump(include=set(Hardware._fields), exclude_none=True))


class Saturation(Section):
    pulse: Annotated[str | shapes.Samples, pulse_of(PULSES)] = "cw"
    """A continuous wave, or the shape of the pulses in a train."""
    pulse_s: Annotated[float, number_within(1e-4, 20)] | None = None
    """The length of a train's pulse."""
    gap_s: Annotated[float, number_within(0, 20)] | None = None
    """From one pulse's end to the next one's start. Dead time, tips and spoilers come out of it.
    Only a simulation can have 0."""
    spoil: bool | None = None
    """A spoiler in each gap."""
    samples: Annotated[int, whole_within(1, shapes.MAX_SAMPLES)] | None = None
    """The steps of a shape, raised until each is a whole number of RF raster ticks. By default a
    file has its own count, and ours get more where their sideband needs that."""
    isochromats: Annotated[int, whole_within(1, 1024)] | None = None
    """How many stand for a voxel under a train. 1 is pulseq-cest's model. By default, unspoiled
    pulses other than spin-locks get 128 where water's T2 can exceed 0.2 s. More than 128 are each
    solved in full, which is slow and converges to the exact average."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, raw: Any) -> Any:
        match raw:
            case {"pulse": {"amplitude": [*samples]}}:
                defaults = _SHAPED | {"samples": len(samples)}
            case {"pulse": str(name)} if name in PULSES:
                defaults = dict(PULSE_KEYS[name])
            case _:
                return raw
        if "gap_s" in defaults:
            defaults["gap_s"] = raw.get("pulse_s") or defaults["pulse_s"]
        return _filled(raw, defaults)

    @property
    def name(self) -> str:
        return self.pulse if isinstance(self.pulse, str) else "shaped"

    def record(self, on: Hardware) -> saturation.Saturation:
        shape = shapes.BLOCK
        tips = None
        if self.samples and self.pulse_s:
            steps = shapes.whole_steps(self.samples, self.pulse_s, on.rf_raster_s)
            if isinstance(self.pulse, str):
                shape = shapes.named_shape(self.pulse, steps)
            else:
                values = self.pulse.values
                shape = shapes.Shape.of(shapes.averaged(values, np.ones(len(values)), steps))
        if self.name.startswith("spin-lock"):
            quarter_turn_s = math.pi / 2 / units.ut_to_rad_s(on.max_b1_peak_ut)
            tips = saturation.Tips(on.up(max(saturation.TIP_S, quarter_turn_s)), on.rf_pause_s)
        return saturation.Saturation(
            self.pulse_s, self.gap_s or 0.0, shape, tips, bool(self.spoil), self.isochromats or 1
        )


class Readout(Section):
    kind: readout.Kind = "single"
    """One excitation and an ADC, an EPI slice, a spin echo, or a train of gradient echoes."""
    delay_s: Annotated[float, number_within(0, 1)] = 0.008
    """From the end of saturation to the centre of the first excitation. A run needs room for a
    spoiler: 0.002 for `single`."""
    flip_deg: Annotated[float, number_within(0.1, 180)] | None = None
    """The angle for a Pulseq file that has only pseudo-ADCs, and declares none. By default 90."""
    dummy_images: Annotated[int, whole_within(0, 100)] = 0
    """How often the first row is played before it is recorded."""
    steady_state: bool = False
    """Each image is in the steady state of its own repetition."""
    duration_s: Annotated[float, number_within(1e-3, 100)] | None = None
    """How long the vendor's readout takes, from its first excitation. By default that is as long as
    ours in a hybrid file, and 0.1 in a Bruker method."""
    pulse_s: Annotated[float, number_within(1e-4, 0.02)] | None = None
    """The length of an excitation."""
    fov_mm: Annotated[float, number_within(5, 600)] | None = None
    """The field of view."""
    matrix: Annotated[int, whole_within(8, 256)] | None = None
    """Lines and columns; even."""
    slice_mm: Annotated[float, number_within(0.1, 100)] | None = None
    """The slice's thickness."""
    bandwidth_hz: Annotated[float, number_within(200, 20_000)] | None = None
    """For each pixel."""
    echo_s: Annotated[float, number_within(1e-3, 1)] | None = None
    """The echo time."""
    shots: Annotated[int, whole_within(1, 5000)] | None = None
    """Excitations in the train."""
    spacing_s: Annotated[float, number_within(1e-3, 1)] | None = None
    """Between them."""
    centre_shot: Annotated[int, whole_within(1, 5000)] | None = None
    """The one that reads the centre of k-space."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, raw: Any) -> Any:
        match raw:
            case {"kind": str(kind)} if kind in READOUT_KEYS:
                return _filled(raw, READOUT_KEYS[kind])
        return raw

    def record(self, on: Hardware) -> readout.Readout:
        pulse_s = on.up(self.pulse_s or readout.PULSE_S, 2)  # so that its centre is on the raster
        shape = shapes.BLOCK
        epi = None
        if self.matrix and self.fov_mm and self.slice_mm and self.bandwidth_hz:
            steps = shapes.whole_steps(_SLICE_STEPS, pulse_s, on.rf_raster_s)
            shape = shapes.named_shape("slice", steps)
            sizes_m = (self.fov_mm / 1000, self.slice_mm / 1000)
            epi = design_epi(self.matrix, *sizes_m, self.bandwidth_hz, pulse_s, on)
        timing = self.model_dump(include={"echo_s", "shots", "spacing_s", "centre_shot"})
        given = {key: value for key, value in timing.items() if value is not None}
        return readout.Readout(
            self.kind, self.delay_s, pulse_s, shape, epi, vendor_s=self.duration_s, **given
        )

"""The gradients of a single-shot EPI readout, which samples on their flat tops only."""

import math
from typing import NamedTuple

from autoprotocol.schedule.hardware import Hardware
from autoprotocol.schedule.shapes import SLICE_TIME_BANDWIDTH
from autoprotocol.units import GAMMA_HZ_PER_UT

NAVIGATORS = 3
OVERSAMPLING = 2
_DWELL_STEP_S = 0.5e-6  # with an even matrix, this centres the ADC on whole microseconds
_HZ_PER_MT = GAMMA_HZ_PER_UT * 1e3


class Trapezoid(NamedTuple):
    """A gradient with equal ramps."""

    amplitude_hz_m: float
    ramp_s: float
    flat_s: float

    @property
    def duration_s(self) -> float:
        return self.flat_s + 2 * self.ramp_s

    @property
    def area_per_m(self) -> float:
        return self.amplitude_hz_m * (self.flat_s + self.ramp_s)

    @property
    def amplitude_mt_m(self) -> float:
        return abs(self.amplitude_hz_m) / _HZ_PER_MT


class Epi(NamedTuple):
    """In order: `select`; `rephase` with `prephase_x`; navigators; `prephase_y`; the lines."""

    matrix: int
    fov_m: float
    slice_m: float
    dwell_s: float
    select: Trapezoid
    rephase: Trapezoid
    prephase_x: Trapezoid
    prephase_y: Trapezoid
    line: Trapezoid
    blip: Trapezoid
    """It starts where a line's flat top ends."""

    @property
    def samples(self) -> int:
        return OVERSAMPLING * self.matrix

    @property
    def spacing_s(self) -> float:
        return self.line.ramp_s + self.line.flat_s + max(self.line.ramp_s, self.blip.duration_s)

    @property
    def echo_s(self) -> float:
        """From the excitation's centre to the centre of k-space."""
        return self.end_s - self.matrix / 2 * self.spacing_s + self.line.duration_s / 2

    @property
    def end_s(self) -> float:
        """From the excitation's centre."""
        prephase_s = max(self.rephase.duration_s, self.prephase_x.duration_s)
        lines_s = (NAVIGATORS + self.matrix) * self.spacing_s
        return self.select.duration_s / 2 + prephase_s + self.prephase_y.duration_s + lines_s


def design_epi(
    matrix: int, fov_m: float, slice_m: float, bandwidth_hz: float, pulse_s: float, on: Hardware
) -> Epi:
    """The slice's and the lines' amplitudes follow from the arguments, and may be too high."""

    def flat(amplitude_hz_m: float, flat_s: float) -> Trapezoid:
        # The ramps also hold the dead times of RF and ADC.
        least_s = on.up(max(on.rf_dead_time_s, on.rf_ringdown_s, 20e-6))
        return Trapezoid(
            amplitude_hz_m, max(on.ramp_s(amplitude_hz_m / _HZ_PER_MT), least_s), flat_s
        )

    def shortest(area_per_m: float) -> Trapezoid:
        area = abs(area_per_m) / _HZ_PER_MT
        ramp_s = on.ramp_s(min(math.sqrt(area * on.max_slew_t_m_s * 1e3), on.max_gradient_mt_m))
        flat_s = on.up(max(area / on.max_gradient_mt_m - ramp_s, 0))
        return Trapezoid(area_per_m / (flat_s + ramp_s), ramp_s, flat_s)

    samples = OVERSAMPLING * matrix
    dwell_s = max(round(1 / (bandwidth_hz * samples * _DWELL_STEP_S)), 1) * _DWELL_STEP_S
    select = flat(SLICE_TIME_BANDWIDTH / pulse_s / slice_m, pulse_s)
    line = flat(1 / (OVERSAMPLING * fov_m * dwell_s), on.up(samples * dwell_s, 2))
    return Epi(
        matrix,
        fov_m,
        slice_m,
        dwell_s,
        select,
        rephase=shortest(-select.area_per_m / 2),
        # An odd number of navigators leaves k-space on the other side, for a forward first line.
        prephase_x=shortest(line.area_per_m / 2),
        # The lines run from +k to -k, as in Pulseq's labelled examples.
        prephase_y=shortest(matrix / 2 / fov_m),
        line=line,
        blip=shortest(-1 / fov_m),
    )

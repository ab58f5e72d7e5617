"""What a scanner can play."""

import math
from typing import NamedTuple

import numpy as np

from autoprotocol.units import GAMMA_RAD_S_PER_UT, Values

WINDOW_S = 10.0
"""The window in which `max_b1_rms_10s_ut` is measured."""
SPOILER_S = 6e-3
"""The length of a spoiler gradient, where there is room for it."""

# Published files put M0 at 300 ppm of a nominal 3 T, which is 311 ppm of a Siemens magnet.
_SIEMENS = {"max_pulse_s": 0.1, "max_duty_cycle": 0.5, "max_offset_ppm": 315}
PRESETS: dict[str, dict[str, float]] = {
    "siemens-3t": _SIEMENS | {"max_b1_peak_ut": 15, "max_b1_rms_ut": 2, "max_b1_rms_10s_ut": 2.8},
    "siemens-7t": _SIEMENS | {"max_b1_peak_ut": 10, "max_b1_rms_ut": 1, "max_b1_rms_10s_ut": 1.4},
    "bruker": {
        "max_b1_peak_ut": 50,
        "max_offset_ppm": 100,
        "max_gradient_mt_m": 300,
        "max_slew_t_m_s": 2000,
    },
}
PRESET_MHZ = {"siemens-3t": 123.25, "siemens-7t": 297.2}


class Hardware(NamedTuple):
    """A scanner's limits and rasters. They have the names of a scenario's `scanner` keys.

    Attributes:
        max_b1_peak_ut: The largest RF amplitude.
        max_pulse_s: The longest pulse.
        max_duty_cycle: The largest fraction of the time for which saturation is on.
        max_b1_rms_ut: The largest RMS of all RF during the scan.
        max_b1_rms_10s_ut: The same, in any 10 s.
        max_offset_ppm: The largest distance of a pulse's frequency from water's.
        max_gradient_mt_m: The largest gradient on one axis.
        max_slew_t_m_s: Its fastest change.
        raster_s: The time grid of blocks and gradients.
        rf_raster_s: The time grid of a pulse's shape.
        rf_dead_time_s: The pause before a pulse.
        rf_ringdown_s: The pause after a pulse.
    """

    max_b1_peak_ut: float = math.inf
    max_pulse_s: float = math.inf
    max_duty_cycle: float = 1.0
    max_b1_rms_ut: float = math.inf
    max_b1_rms_10s_ut: float = math.inf
    max_offset_ppm: float = math.inf
    max_gradient_mt_m: float = 40.0
    max_slew_t_m_s: float = 130.0
    raster_s: float = 10e-6
    rf_raster_s: float = 1e-6
    rf_dead_time_s: float = 100e-6
    rf_ringdown_s: float = 30e-6

    def up(self, time_s: float, ticks: int = 1) -> float:
        """Round a time up to a multiple of this many ticks of the raster.

        Args:
            time_s: The time.
            ticks: The number of raster steps in that multiple.
        """
        step_s = ticks * self.raster_s
        return round(math.ceil(time_s / step_s - 1e-6) * step_s, 9)

    def nearest(self, times_s: Values) -> np.ndarray:
        """Round times to the raster.

        Args:
            times_s: Of any shape.
        """
        return np.round(np.round(np.asarray(times_s) / self.raster_s) * self.raster_s, 9)

    def is_on_raster(self, times_s: Values | float) -> bool:
        """Whether all these times are multiples of the raster.

        Args:
            times_s: Of any shape.
        """
        times_s = np.asarray(times_s)
        return bool(np.all(np.abs(self.nearest(times_s) - times_s) < 1e-9))

    def ramp_s(self, gradient_mt_m: float) -> float:
        """The shortest ramp from 0 to this amplitude.

        Args:
            gradient_mt_m: The amplitude.
        """
        return self.up(max(gradient_mt_m * 1e-3 / self.max_slew_t_m_s, self.raster_s))

    @property
    def rf_pause_s(self) -> float:
        """The least time between two pulses."""
        return self.up(self.rf_dead_time_s) + self.up(self.rf_ringdown_s)

    @property
    def spoiler_mt_m(self) -> float:
        return min(25.0, self.max_gradient_mt_m)

    @property
    def spoiler_ramp_s(self) -> float:
        return max(self.up(300e-6), self.ramp_s(self.spoiler_mt_m))

    @property
    def shortest_spoiler_s(self) -> float:
        return 2 * self.spoiler_ramp_s + self.up(400e-6)

    @property
    def spoiler_pause_s(self) -> float:
        """The time between two pulses that holds a whole spoiler."""
        return round(max(self.up(SPOILER_S), self.shortest_spoiler_s) + self.rf_pause_s, 9)


class Scanner(NamedTuple):
    """What a block needs to know of the scanner to make its events."""

    b0_t: float
    """The field strength."""
    hardware: Hardware = Hardware()
    """Its limits and rasters."""

    def ut_to_rad_s(self, b1_ut: Values | float) -> Values | float:
        """Convert an RF amplitude.

        Args:
            b1_ut: In µT.
        """
        return b1_ut * GAMMA_RAD_S_PER_UT

    def ppm_to_rad_s(self, offset_ppm: Values | float) -> Values | float:
        """Convert a frequency offset.

        Args:
            offset_ppm: From water, in ppm of this scanner's field.
        """
        return offset_ppm * (self.b0_t * GAMMA_RAD_S_PER_UT)

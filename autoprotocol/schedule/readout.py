"""The block that plays each image's flip angle and records its signal."""

import math
from dataclasses import dataclass
from typing import Literal

from autoprotocol import units
from autoprotocol.schedule.block import Block
from autoprotocol.schedule.epi import Epi
from autoprotocol.schedule.events import Adc, Delay, Events, Excitation, Refocusing, Repeat, Spoiler
from autoprotocol.schedule.hardware import Hardware, Scanner
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.shapes import BLOCK, Shape
from autoprotocol.units import Values

Kind = Literal["single", "epi", "spin-echo", "gre-train"]

PULSE_S = 1.5e-3  # a shorter block saturates a semisolid pool, and a longer one feels B0
FID_S = 640e-6
"""The ADC of a readout without encoding."""


@dataclass(frozen=True)
class Readout(Block):
    """A spoiler, a delay, and the excitations that make the image.

    Args:
        kind: One excitation, an EPI slice, a spin echo, or a train of spoiled gradient echoes.
        delay_s: From the end of the block before it to the centre of the first excitation.
        pulse_s: The length of an excitation.
        shape: Its envelope.
        epi: The gradients of an EPI slice. A scenario's `readout` keys design them.
        echo_s: The echo time of a spin echo.
        shots: The number of excitations in a train.
        spacing_s: The time between them.
        centre_shot: The one that reads the centre of k-space, from 1.
        vendor_s: How long the vendor's readout takes, if not as long as this one.
    """

    kind: Kind = "single"
    delay_s: float = 0.008
    pulse_s: float = PULSE_S
    shape: Shape = BLOCK
    epi: Epi | None = None
    echo_s: float = 0.0
    shots: int = 1
    spacing_s: float = 0.0
    centre_shot: int = 1
    vendor_s: float | None = None

    def events(self, schedule: Schedule, scanner: Scanner) -> Events:
        flip_rad = units.deg_to_rad(schedule.flip_deg)
        return (Spoiler(), Delay(self.delay_s), *self._excitations(flip_rad))

    def _excitations(self, flip_rad: Values) -> Events:
        if self.kind == "single":
            return (Excitation(flip_rad, self.pulse_s, BLOCK, "water"), Adc(), Spoiler())
        pulse = Excitation(flip_rad, self.pulse_s, self.shape, "slice" if self.epi else "pools")
        if self.kind == "spin-echo":
            half_echo = Delay(self.echo_s / 2)
            refocusing = Refocusing(pulse._replace(flip_rad=math.pi))
            return (pulse, half_echo, refocusing, half_echo, Adc(), Spoiler())
        before = Repeat((pulse, Spoiler(), Delay(self.spacing_s)), self.centre_shot - 1)
        after = Repeat((Delay(self.spacing_s), pulse, Spoiler()), self.shots - self.centre_shot)
        shots = (before, pulse, Adc(), Spoiler(), after)
        return tuple(event for event in shots if not isinstance(event, Repeat) or event.times)

    @property
    def flips(self) -> tuple[tuple[float, float | None], ...]:
        """When each pulse is centred, and its angle in radians if that is not the image's."""
        if self.kind == "spin-echo":
            return ((0.0, None), (self.echo_s / 2, math.pi))
        return tuple((shot * self.spacing_s, None) for shot in range(self.shots))

    @property
    def pulses_around_adc(self) -> tuple[int, int]:
        """How many pulses come before the ADC, and how many after it."""
        after = self.shots - self.centre_shot
        return len(self.flips) - after, after

    @property
    def span_s(self) -> float:
        """From the first excitation to the end of the events."""
        return self.echo_s + (self.shots - 1) * self.spacing_s


# A file needs real time for what the model does in an instant.


def shortest_delay_s(readout: Readout, hardware: Hardware, margin_s: float = 0.0) -> float:
    """The least `delay_s` that holds a spoiler, after RF that reaches `margin_s` into it."""
    lead_s = readout.epi.select.duration_s / 2 if readout.epi else readout.pulse_s / 2
    return _whole_ms(margin_s + hardware.rf_pause_s + hardware.shortest_spoiler_s + lead_s)


def shortest_spacing_s(readout: Readout, hardware: Hardware) -> float:
    """The least time between the centres of two pulses that holds an ADC and a spoiler."""
    adc_s = FID_S + 60e-6
    return hardware.up(readout.pulse_s + hardware.rf_pause_s + adc_s + hardware.shortest_spoiler_s)


def length_s(readout: Readout, hardware: Hardware) -> float:
    """From the first excitation until another pulse can start, in a complete file."""
    if readout.epi:
        return _whole_ms(readout.epi.end_s + hardware.shortest_spoiler_s + hardware.rf_pause_s)
    return _whole_ms(readout.span_s + shortest_spacing_s(readout, hardware))


def vendor_length_s(readout: Readout, hardware: Hardware) -> float:
    """The length of the readout that a hybrid file calls. The next pulse's dead time follows it."""
    default_s = round(length_s(readout, hardware) - _whole_ms(hardware.rf_pause_s), 9)
    return hardware.up(readout.vendor_s or default_s)


def busy_s(readout: Readout, hardware: Hardware) -> float:
    """From the first excitation until another pulse can start, in a file of either kind."""
    hybrid_s = vendor_length_s(readout, hardware) + hardware.rf_pause_s
    return max(length_s(readout, hardware), hybrid_s)


def _whole_ms(time_s: float) -> float:
    return math.ceil(time_s * 1000 - 1e-6) / 1000

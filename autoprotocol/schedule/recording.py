"""A sequence file's events as one flat list, and the images that it holds."""

import cmath
import collections
import math
from typing import NamedTuple

import numpy as np

from autoprotocol.schedule.events import Adc, Delay, Elementary, Rf, Spoiler

LONGEST_EXCITATION_S = 0.02
_SAME_OFFSET = 0.06  # a file's offsets in ppm may be for a nominal field

type Recording = list[Elementary]


class IrreducibleError(Exception):
    """The file does not play a schedule of the expected pulses."""


class Declared(NamedTuple):
    """What a file's definitions say and its blocks cannot."""

    tsat_s: np.ndarray
    offsets_ppm: np.ndarray
    readout_pulses: tuple[int, int] = (1, 0)
    """How many come before each ADC, and how many after it."""
    flip_deg: float | None = None
    """This and the next two describe the vendor's readout in a hybrid file."""
    readout_s: float = 0.0
    dummy_images: int = 0


class Pulse(NamedTuple):
    """An RF event, and when it starts."""

    start_s: float
    rf: Rf

    @property
    def duration_s(self) -> float:
        return float(self.rf.duration_s)

    @property
    def centre_s(self) -> float:
        return self.start_s + self.duration_s / 2

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def area_rad(self) -> complex:
        """Its flip angle on resonance, with its phase."""
        flip_rad = float(self.rf.amplitude_rad_s) * self.duration_s * self.rf.shape.complex_area
        return flip_rad * cmath.exp(1j * float(self.rf.phase_rad))

    def is_like(self, other: Pulse) -> bool:
        """Whether only the phase and the start differ."""
        return self.rf[:4] == other.rf[:4]


class Image(NamedTuple):
    """What happens between one ADC and the one before it."""

    pulses: list[Pulse]
    spoilers_s: list[float]
    adc_s: float

    @property
    def is_excited(self) -> bool:
        """Whether the last pulse is on resonance, and no spoiler follows it."""
        if not self.pulses:
            return False
        start_s, rf = self.pulses[-1]
        return not rf.offset_rad_s and all(time_s <= start_s for time_s in self.spoilers_s)

    def offset_rad_s(self, listed_rad_s: float = math.nan) -> float:
        """The frequency of the saturation, or 0 if there is none.

        That is the frequency at which RF is on for longest. Short pulses on resonance do not count,
        since they prepare, tip or excite.

        Args:
            listed_rad_s: The offset that the file's definitions give this image. If a pulse plays
                it, that pulse is the saturation.
        """
        on_s: dict[float, float] = collections.defaultdict(float)
        for pulse in self.pulses:
            offset_rad_s = float(pulse.rf.offset_rad_s)
            counts = offset_rad_s != 0 or pulse.duration_s > LONGEST_EXCITATION_S
            on_s[offset_rad_s] += pulse.duration_s * counts
        listed = [x for x in on_s if math.isclose(x, listed_rad_s, rel_tol=_SAME_OFFSET)]
        return max(listed or on_s, key=on_s.__getitem__, default=0.0)


def split_images(recording: Recording) -> tuple[list[Image], float]:
    """One image for each ADC, and the whole duration."""
    images = []
    image = Image([], [], 0.0)
    now_s = 0.0
    for event in recording:
        match event:
            case Rf():
                image.pulses.append(Pulse(now_s, event))
                now_s += float(event.duration_s)
            case Delay(duration_s):
                now_s += float(duration_s)
            case Spoiler():
                image.spoilers_s.append(now_s)
            case Adc():
                images.append(image._replace(adc_s=now_s))
                image = Image([], [], 0.0)
    return images, now_s


def events_by_image(recording: Recording) -> list[Recording]:
    """The events up to and including each ADC. What follows the last one stays with it."""
    ends = [index + 1 for index, event in enumerate(recording) if isinstance(event, Adc)]
    ends[-1] = len(recording)
    return [recording[start:end] for start, end in zip([0, *ends], ends)]


def offsets_rad_s(images: list[Image], listed_rad_s: np.ndarray) -> np.ndarray:
    """Each image's saturation frequency. The file's list helps if it has one for each image."""
    if len(listed_rad_s) != len(images):
        listed_rad_s = np.full(len(images), np.nan)
    return np.array(list(map(Image.offset_rad_s, images, listed_rad_s)))

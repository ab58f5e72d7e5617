"""The one description of a scan: the simulator plays these events, and the exporter writes them.

A segment is one tuple of events, repeated for each of its images. A field is an array with one
value for each image, or a scalar that all images share, so nothing unrolls under `jit`.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.schedule.shapes import BLOCK, Shape
from autoprotocol.units import Values, namespace

ISOCHROMATS = 32
"""How many stand for a voxel by default."""


class Rf(NamedTuple):
    """An RF pulse of one frequency. Each number is a scalar or has one value for each image."""

    amplitude_rad_s: Values | float
    """The RMS of γ B1 during the pulse."""
    offset_rad_s: Values | float
    """The frequency, from water's."""
    duration_s: Values | float
    """The pulse's length."""
    shape: Shape = BLOCK
    """Its envelope. The default is rectangular."""
    phase_rad: Values | float = 0.0
    """At 0 the pulse goes on from where the last one's phase ended, as in one long pulse."""


class Delay(NamedTuple):
    """Relaxation, exchange and precession without RF."""

    duration_s: Values | float
    """A scalar, or one value for each image."""


class Spoiler(NamedTuple):
    """Removes all transverse magnetization. A file takes its time from the delay that follows."""


class Train(NamedTuple):
    """A pulse, played `pulses` times with gaps between. Spoilers must surround it.

    A count that is not whole blends its two neighbours, so that it has a gradient.
    """

    pulse: Rf
    gap_s: float
    spoiled: bool
    pulses: Values | float
    most_pulses: int
    isochromats: int
    lead: tuple[Rf, Delay] | tuple[()] = ()
    """A spin-lock's tip and the pause after it. Both follow the pulse too, in reverse."""

    @property
    def tail(self) -> tuple[Delay, Rf] | tuple[()]:
        if not self.lead:
            return ()
        tip, pause = self.lead
        return pause, tip._replace(amplitude_rad_s=-tip.amplitude_rad_s)


class Excitation(NamedTuple):
    """A readout's pulse, which the model plays in no time, at its centre.

    `reach` says what it turns: `water` alone, all `pools`, or all pools in a `slice`.
    """

    flip_rad: Values | float
    duration_s: float
    shape: Shape
    reach: Literal["water", "pools", "slice"]

    @property
    def amplitude_rad_s(self) -> Values | float:
        """The RMS that turns water by the flip angle."""
        return self.flip_rad / (self.shape.area * self.duration_s)


class Refocusing(NamedTuple):
    """A pulse between crushers: it keeps the signal, and turns what is along z."""

    pulse: Excitation


class Adc(NamedTuple):
    """Records water's transverse magnetization, in no time."""


class Repeat(NamedTuple):
    """Events that start and end spoiled and record nothing, played several times."""

    body: "Events"
    times: int


Elementary = Rf | Delay | Spoiler | Adc
"""What a sequence file consists of."""


class Listing:
    """The events of each image, where they follow no common pattern, as in a sequence file.

    Args:
        images: Each one's events, whose fields are numbers.
        identity: Equal only for equal events, such as a checksum of their file.
        max_steps: The simulator averages a shape of more steps down to this many. By default it
            chooses a count for each shape.
    """

    def __init__(
        self, images: Sequence[Sequence[Elementary]], identity: str, max_steps: int | None = None
    ) -> None:
        self.images = tuple(map(tuple, images))
        self.max_steps = max_steps
        self._identity = f"Listing({identity}, {max_steps})"

    def __repr__(self) -> str:
        return self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Listing) and self._identity == other._identity

    @functools.cached_property
    def durations_s(self) -> Float[np.ndarray, " image"]:
        return np.array([duration_s(events) for events in self.images], float)

    @functools.cached_property
    def has_adc(self) -> bool:
        return any(isinstance(event, Adc) for event in self.images[0])


class Listed(NamedTuple):
    """For each image, the events at its index in the listing."""

    listing: Listing
    image: Values


Event = Elementary | Train | Excitation | Refocusing | Repeat | Listed
type Events = tuple[Event, ...]


def duration_s(events: Sequence[Event]) -> Values | float:
    """How long the events take in each image. Differentiable."""
    total_s: Values | float = 0.0
    for event in events:
        match event:
            case Rf() | Delay():
                total_s = total_s + event.duration_s
            case Train(pulse, gap_s, _, pulses):
                tips_s = 2 * duration_s(event.lead)
                later = namespace(pulses).maximum(pulses - 1, 0)
                total_s = total_s + pulses * pulse.duration_s + tips_s + later * (tips_s + gap_s)
            case Repeat(body, times):
                total_s = total_s + times * duration_s(body)
            case Listed(listing, image):
                total_s = total_s + listing.durations_s[image]
    return total_s


def map_arrays(function: Callable[[Any], Any], events: object) -> Any:
    """Apply a function to each field that runs over images. Fields that are one array stay one."""
    results: dict[int, Any] = {}

    def mapped(node: object) -> Any:
        if isinstance(node, tuple):
            return getattr(node, "_make", tuple)(map(mapped, node))
        if getattr(node, "ndim", 0) and id(node) not in results:
            results[id(node)] = function(node)
        return results.get(id(node), node)

    return mapped(events)


def walk(events: object) -> Iterator[Any]:
    """Each event, nested ones included, and each of their fields."""
    yield events
    for part in events if isinstance(events, tuple) else ():
        yield from walk(part)


def is_shared(events: object) -> bool:
    """Whether they are the same in every image."""
    return not any(getattr(part, "ndim", 0) for part in walk(events))

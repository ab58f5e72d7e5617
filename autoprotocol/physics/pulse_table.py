"""Events of any pattern, as a table of distinct pulses and the order in which they are played.

Each distinct pulse is then solved once, and the compiled code does not grow with the events.
"""

import collections
import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Complex, Float, Int

from autoprotocol.errors import InputError
from autoprotocol.schedule.events import Adc, Delay, Elementary, Rf, Spoiler
from autoprotocol.schedule.recording import LONGEST_EXCITATION_S
from autoprotocol.schedule.shapes import Shape
from autoprotocol.units import Values, namespace

MAX_ENTRIES = 20_000_000
"""Of the order of play: the images, times the events of the longest one."""
_STEP_COUNTS = (50, 100, 200, 500, 1000)
_POWER_LOST = 1e-3  # by averaging a shape's steps
_SIDEBAND_PPM = 7.5
_FAR_PPM = 100.0
_MOST_SHARED = 16


class Relaxation(NamedTuple):
    """A spoiler and a delay; or a delay whose transverse magnetization no later event reads."""

    duration_s: Any


class Kind(NamedTuple):
    """Pulses of one kind are solved by the same compiled code."""

    method: Literal["relaxation", "block", "shaped"]
    size: int = 0
    """The bit length of a shape's step count."""
    feels_spread: bool = False
    """Whether the spread of B0 and B1 in a voxel counts. For a short shaped pulse it does not."""


class Group(NamedTuple):
    """The distinct pulses of one kind. If all images share them, the first axis has length 1."""

    kind: Kind
    numbers: Float[np.ndarray | jax.Array, "image slot 3"]
    """The amplitude and the offset in rad/s, and the duration in s."""
    shape_index: Int[np.ndarray, "image slot"]
    values: Complex[np.ndarray, "shape step end"]
    """From each end of a shape to its middle. If all are symmetric, only from the first."""
    shares: Float[np.ndarray, "shape step end"]


class PulseTable(NamedTuple):
    """The distinct events of some images, grouped for simulation, and each image's order."""

    groups: list[Group]
    order: Int[np.ndarray, "image event"]
    """Slots, numbered from 1 through all groups. 0 plays nothing."""
    turns_rad: Float[np.ndarray | jax.Array, "image event"]
    """By how much the RF phase changes at each event."""
    adc_after: Int[np.ndarray, " image"]
    """How many events come before the ADC."""
    main_pulse: Float[np.ndarray | jax.Array, "image 4"]
    """The numbers of the pulse that is on for longest, and the free precession for each of them."""
    main_shape: Shape
    spoiled_at_end: bool


def pulse_table(
    images: Sequence[Sequence[Elementary]], is_open: bool, ppm_rad_s: float, max_steps: int | None
) -> PulseTable:
    """Tabulate the events of some images.

    Args:
        images: Each one's events, whose fields are scalars. They may be traced.
        is_open: Whether transverse magnetization passes from one image to the next.
        ppm_rad_s: One ppm at this field.
        max_steps: The most steps of a shape. By default each gets as many as it needs.
    """
    plays = [_simplified(events, is_open) for events in images]
    longest = max(map(len, plays)) + 1
    if len(images) * longest > MAX_ENTRIES:
        raise InputError(
            f"the sequence has {len(images):,} ADCs, with up to {longest:,} events before one. The "
            f"limit for their product is {MAX_ENTRIES:,}. Simulate a part of it."
        )
    pulses = [x for play in plays for x in play if isinstance(x, Rf)]
    shapes = _played_shapes(pulses, ppm_rad_s, max_steps)

    # For each kind and image, the distinct pulses by their keys.
    distinct: dict[Kind, list[dict[Hashable, Rf]]] = collections.defaultdict(
        lambda: [{} for _ in plays]
    )
    keyed: list[list[tuple[Kind, Hashable]]] = [[] for _ in plays]
    for image, play in enumerate(plays):
        for event in (x for x in play if not isinstance(x, Adc)):
            kind, pulse = _classified(event, shapes)
            key: tuple = tuple(id(x) if isinstance(x, jax.Array) else x for x in pulse[:4])
            distinct[kind][image].setdefault(key, pulse)
            keyed[image].append((kind, key))

    groups = []
    slots: dict[Kind, list[dict[Hashable, int]]] = {}
    first_slot = 1
    for kind, by_image in distinct.items():
        union = {key: pulse for pulses in by_image for key, pulse in pulses.items()}
        if kind.method == "shaped" and not kind.feels_spread and len(union) <= _MOST_SHARED:
            by_image = [union]
        groups.append(_group(kind, by_image, 1e-3 if max_steps is None else 1e-6))
        numbered = [{key: slot for slot, key in enumerate(x, first_slot)} for x in by_image]
        slots[kind] = numbered * (len(plays) // len(numbered))
        first_slot += max(map(len, by_image))

    order = np.zeros((len(plays), longest), int)
    for image, keys in enumerate(keyed):
        order[image, : len(keys)] = [slots[kind][image][key] for kind, key in keys]
    mains = [_main_pulse(play) for play in plays]
    return PulseTable(
        groups,
        order,
        turns_rad=_array([_turns_rad(play, longest) for play in plays]),
        adc_after=np.array([[*map(type, play), Adc].index(Adc) for play in plays]),
        main_pulse=_array([[*pulse[:3], free_s] for pulse, free_s in mains]),
        main_shape=shapes.get(mains[-1][0].shape, mains[-1][0].shape),
        spoiled_at_end=not is_open,
    )


def _simplified(events: Sequence[Elementary], is_open: bool) -> list[Rf | Delay | Relaxation | Adc]:
    """Join neighbouring delays, and mark those in which only Mz matters."""
    is_read = []  # whether a later event depends on the transverse magnetization
    will_read = is_open
    for event in reversed(events):
        if not isinstance(event, Delay):
            will_read = not isinstance(event, Spoiler)
        is_read.append(will_read)

    result: list[Rf | Delay | Relaxation | Adc] = []
    is_transverse = is_open
    for event, matters in zip(events, reversed(is_read)):
        if isinstance(event, Rf | Adc):
            result.append(event)
            is_transverse |= isinstance(event, Rf)
            continue
        is_transverse &= matters
        kind = Delay if is_transverse else Relaxation
        duration_s = event.duration_s if isinstance(event, Delay) else 0.0
        if result and isinstance(last := result[-1], kind):
            result[-1] = kind(last.duration_s + duration_s)
        else:
            result.append(kind(duration_s))
    return result


def _played_shapes(pulses: list[Rf], ppm_rad_s: float, max_steps: int | None) -> dict[Shape, Shape]:
    """The shape that is simulated in place of each.

    Averaging into steps must keep the pulse's power. It also adds sidebands at the steps' rate,
    which must miss the solutes.
    """
    needed: dict[Shape, float] = collections.defaultdict(float)
    for pulse in pulses:
        if len(pulse.shape) > _STEP_COUNTS[0]:
            is_known = not any(isinstance(x, jax.Array) for x in pulse[1:3])
            offset_ppm = abs(float(pulse.offset_rad_s)) / ppm_rad_s if is_known else 0.0
            reach_ppm = _SIDEBAND_PPM + offset_ppm * (offset_ppm < _FAR_PPM)
            cycles = reach_ppm * ppm_rad_s * pulse.duration_s / math.tau if is_known else math.inf
            needed[pulse.shape] = max(needed[pulse.shape], float(cycles))

    def is_enough(shape: Shape, steps: int) -> bool:
        coarse = shape.coarsened(steps)
        power = np.abs(coarse.values) ** 2 @ coarse.shares
        return bool(steps >= needed[shape] and power > 1 - _POWER_LOST)

    def steps_of(shape: Shape) -> int:
        return next((n for n in _STEP_COUNTS if is_enough(shape, n)), _STEP_COUNTS[-1])

    shapes = {pulse.shape for pulse in pulses}
    return {shape: shape.coarsened(max_steps or steps_of(shape)) for shape in shapes}


def _classified(event: Rf | Delay | Relaxation, shapes: dict[Shape, Shape]) -> tuple[Kind, Rf]:
    if not isinstance(event, Rf):
        kind = Kind("block", 0, True) if isinstance(event, Delay) else Kind("relaxation")
        return kind, Rf(0.0, 0.0, event.duration_s)
    shape = shapes[event.shape]
    if shape.values.tolist() == [1]:
        return Kind("block", 0, True), event
    is_long = isinstance(event.duration_s, jax.Array) or event.duration_s > LONGEST_EXCITATION_S
    return Kind("shaped", len(shape).bit_length(), bool(is_long)), event._replace(shape=shape)


def _group(kind: Kind, by_image: list[dict[Hashable, Rf]], asymmetry: float) -> Group:
    """Images with fewer pulses are padded with ones of no length."""
    slots = max(map(len, by_image))
    shapes = list(dict.fromkeys(x.shape for pulses in by_image for x in pulses.values()))
    index_of = {shape: index for index, shape in enumerate(shapes)}
    padding = Rf(0.0, 0.0, 0.0, shapes[0])
    rows = [[*pulses.values(), *[padding] * (slots - len(pulses))] for pulses in by_image]

    steps = max((len(shape) + 1) // 2 for shape in shapes)
    values = np.zeros((len(shapes), steps, 2), complex)
    shares = np.zeros(values.shape)
    for index, shape in enumerate(shapes):
        half = (len(shape) + 1) // 2
        values[index, :half] = np.column_stack([shape.values, shape.values[::-1]])[:half]
        shares[index, :half] = np.column_stack([shape.shares, shape.shares[::-1]])[:half]
        shares[index, half - 1] /= 1 + len(shape) % 2  # both halves hold a middle step
    is_symmetric = np.abs(np.diff(values)).max() <= asymmetry * np.abs(values).max()
    if is_symmetric and np.abs(np.diff(shares)).max() < 1e-12:
        values = values.mean(axis=-1, keepdims=True)
        shares = shares[..., :1]
    numbers = _array([[list(pulse[:3]) for pulse in row] for row in rows])
    shape_index = np.array([[index_of[pulse.shape] for pulse in row] for row in rows])
    return Group(kind, numbers, shape_index, values, shares)


def _turns_rad(play: list, length: int) -> list:
    """Delays keep the last pulse's phase, and the first event after the image returns it to 0."""
    turns = []
    phase_rad: Any = 0.0
    for event in play:
        if isinstance(event, Rf):
            turns.append((event.phase_rad - phase_rad) % math.tau)
            phase_rad = event.phase_rad
        elif not isinstance(event, Adc):
            turns.append(0.0)
    return [*turns, -phase_rad, *[0.0] * (length - len(turns) - 1)]


def _main_pulse(play: list) -> tuple[Rf, Any]:
    """The longest pulse, and the time of free precession divided by the number of such pulses."""

    def length_s(pulse: Rf) -> float:
        return math.inf if isinstance(pulse.duration_s, jax.Array) else float(pulse.duration_s)

    pulses = [event for event in play if isinstance(event, Rf)] or [Rf(0.0, 0.0, 0.0)]
    longest = max(pulses, key=length_s)
    count = sum(length_s(pulse) == length_s(longest) for pulse in pulses)
    return longest, sum(x.duration_s for x in play if isinstance(x, Delay)) / count


def _array(nested: list) -> Values:
    return namespace(*jax.tree.leaves(nested)).asarray(nested, float)

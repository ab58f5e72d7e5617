"""Divides an image's events by how the simulator plays them, or refuses their order.

Between two spoilers, one continuous wave, one train or one readout has a closed form that needs
only Mz. Any other run of pulses and delays is `Coherent`, and is played on the full magnetization.
"""

import itertools
from typing import NamedTuple, TypeGuard

from autoprotocol.errors import InputError
from autoprotocol.schedule import events as e
from autoprotocol.schedule.shapes import BLOCK


class UnplayableError(InputError):
    """The simulator has no model of these events in this order."""


class Coherent(NamedTuple):
    """Pulses that act on each other's transverse magnetization, or the listing of a file."""

    events: e.Events
    is_open: bool = False
    """Whether it is the whole image, and transverse magnetization passes on to the next."""


type Stage = e.Event | Coherent


def stages(events: e.Events) -> list[Stage]:
    """One image's events, with each coherent run joined into one stage.

    Raises:
        UnplayableError: If the simulator could not play them exactly.
    """
    _check_kinds(events)
    if not _ends_spoiled(events):
        if not all(isinstance(event, e.Elementary) for event in events) and len(events) > 1:
            raise UnplayableError("the last pulse needs a Spoiler after it.")
        return [Coherent(events, is_open=True)]
    return spoiled_stages(events)


def spoiled_stages(events: e.Events) -> list[Stage]:
    """The stages of events that start and end without transverse magnetization."""
    result: list[Stage] = []
    for is_spoiler, group in itertools.groupby(events, lambda x: isinstance(x, e.Spoiler)):
        run = tuple(group)
        for stage in run[:1] if is_spoiler else _between_spoilers(run):
            _append(result, stage)
    return result


def records(stage: Stage) -> bool:
    """Whether it holds an ADC."""
    return any(
        isinstance(part, e.Adc) or (isinstance(part, e.Listing) and part.has_adc)
        for part in e.walk(stage)
    )


def _check_kinds(events: e.Events) -> None:
    for event in events:
        if not isinstance(event, e.Event):
            raise UnplayableError(f"{event!r} is no event that the simulator knows.")
        if isinstance(event, e.Repeat):
            if records(event):
                raise UnplayableError("a Repeat cannot hold the Adc.")
            if not _ends_spoiled(event.body):
                raise UnplayableError("the last pulse of a Repeat needs a Spoiler after it.")
        if isinstance(event, e.Train) and any(len(tip.shape) > 1 for tip in event.lead[:1]):
            raise UnplayableError("a Train cannot have shaped tips.")
    if (count := sum(map(records, events))) != 1:
        raise UnplayableError(f"an image needs exactly one Adc, and these events have {count}.")
    reaches = {event.reach for event in e.walk(events) if isinstance(event, e.Excitation)}
    if "slice" in reaches and (len(reaches) > 1 or any(isinstance(x, e.Repeat) for x in events)):
        raise UnplayableError("a slice's excitation cannot go with other kinds, or with a Repeat.")


def _ends_spoiled(events: e.Events) -> bool:
    others = [event for event in events if not isinstance(event, e.Delay | e.Adc)]
    return not others or isinstance(others[-1], e.Spoiler | e.Repeat)


def _between_spoilers(events: e.Events) -> list[Stage]:
    """Before the first pulse and after the last, delays need only Mz."""
    active = [i for i, event in enumerate(events) if not isinstance(event, e.Delay | e.Repeat)]
    if not active:
        return list(events)
    core = events[active[0] : active[-1] + 1]
    if any(isinstance(event, e.Repeat) for event in events[active[0] :]):
        raise UnplayableError("a Repeat needs a Spoiler after the pulse before it.")
    match [event for event in core if not isinstance(event, e.Delay)]:
        case [e.Train()]:
            return list(events)
        case [e.Rf(duration_s=duration_s, shape=shape)] if (
            shape == BLOCK and not e.is_shared(duration_s)  # it fills Tsat
        ):
            return list(events)
        case [e.Excitation(), *rest] if all(isinstance(x, e.Refocusing | e.Adc) for x in rest):
            return list(events)
        case kinds if len(kinds) == 1 and isinstance(kinds[0], e.Listed):
            pass
        case kinds if not all(isinstance(event, e.Rf | e.Adc) for event in kinds):
            names = ", ".join(type(event).__name__ for event in kinds[:6])
            raise UnplayableError(
                f"no Spoiler separates these events: {names}. A Train or an Excitation needs one "
                "before it and one after it, and Refocusing needs an Excitation."
            )
    return [*events[: active[0]], Coherent(core), *events[active[-1] + 1 :]]


def _append(stages: list[Stage], stage: Stage) -> None:
    """Runs that all images share are joined, with what lies between, and are solved only once."""
    between: e.Events = ()
    for start, earlier in reversed(list(enumerate(stages))) if _is_constant(stage) else ():
        if _is_constant(earlier) and _is_constant(stage):
            stages[start:] = [Coherent((*earlier.events, *between, *stage.events))]
            return
        if not (isinstance(earlier, e.Spoiler | e.Delay) and e.is_shared(earlier)):
            break
        between = (earlier, *between)
    stages.append(stage)


def _is_constant(stage: Stage) -> TypeGuard[Coherent]:
    return isinstance(stage, Coherent) and e.is_shared(stage.events) and not records(stage)

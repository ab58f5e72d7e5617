"""The limits of `optimize`: the schedule section's, narrowed to what the scanner can play."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.scenario.protocol import Part
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.segments import ScheduleLimits
from autoprotocol.schedule import bruker, targets
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound
from autoprotocol.schedule.joining import (
    budget_error,
    is_affordable,
    joined_limits,
    segment_limits,
    with_one_flip,
)
from autoprotocol.schedule.limits import Limits, scanner_breaches
from autoprotocol.schedule.narrowing import (
    LimitError,
    bound_error,
    for_bruker,
    for_hardware,
    with_m0,
    with_tr_floor,
)
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import MAX_IMAGES, Schedule

type _Narrowing = Callable[[Limits, bool], Limits] | None

_SAME_LENGTH = (
    "varies between images, and block pulses of different lengths have misplayed on Siemens. "
    "Use a train, such as saturation: {pulse: block, pulse_s: 0.1, gap_s: 0.1}, or hold tsat_s."
)


def limits_for(scenario: Scenario, images: int) -> Limits:
    """The limits that the scenario and its scanner set.

    Args:
        scenario: It must have a schedule section.
        images: The allowed count that is nearest to this one is taken. A leading M0 image counts.
    """
    return _limits(scenario, images, for_bruker if _plays_table(scenario) else None)


def affordable_limits(scenario: Scenario) -> list[Limits]:
    """The limits of a design, at each allowed image count that the budgets can pay for.

    A scenario that names no scanner may be meant for Bruker too, so it keeps that method's TR floor
    wherever its bounds and budgets allow.
    """
    scanner = scenario.scanner
    may_play_table = scanner.target == "pulseq" and not scanner.preset and _fits_table(scenario)

    def choices(images: int) -> Iterator[Limits]:
        if may_play_table:
            with contextlib.suppress(InputError):
                yield _limits(scenario, images, with_tr_floor)
        yield limits_for(scenario, images)

    best = (next(filter(is_affordable, choices(images)), None) for images in _counts(scenario))
    return [limits for limits in best if limits]


def breaches(scenario: Scenario, schedule: Schedule) -> list[str]:
    """Describe each limit of the scenario or of its scanner that the schedule breaks."""
    if scenario.schedule:
        return limits_for(scenario, schedule.images).breaches(schedule)
    return scanner_breaches(schedule, scenario.acquisition)


def check_bruker_limits(scenario: Scenario) -> None:
    """Refuse a scenario for Bruker whose limits hold no schedule that the method plays."""
    if not _plays_table(scenario):
        return
    m0_recovery_s = _section(scenario).m0_recovery_s
    recovery_s = bruker.least_recovery_s(scenario.acquisition)
    if m0_recovery_s and m0_recovery_s < recovery_s:
        raise scenario.source.error(
            ("schedule", "m0_recovery_s"),
            f"m0_recovery_s is {m0_recovery_s:g}, but a Bruker method needs {recovery_s:g} for its "
            "readout. Raise it, or state a shorter readout.duration_s.",
        )
    _check_budgets(scenario, for_bruker)


def check_schedule(scenario: Scenario) -> None:
    """Check what must hold for a scenario to load, that of a stored run included."""
    if not scenario.schedule:
        return
    acquisition = scenario.acquisition
    for index, (part, segment) in enumerate(zip(scenario.parts, acquisition.protocol.segments)):
        m0_recovery_s = None if index else scenario.schedule.m0_recovery_s
        with part.placing_errors(scenario.source):
            if m0_recovery_s and not segment.is_standard:
                raise bound_error(
                    "m0_recovery_s",
                    "needs the first image to have only a saturation and a readout. Remove it, "
                    "and put a segment of one image with `blocks: [readout]` first.",
                )
            if not segment.playback:
                _check_bounds(part, segment, acquisition, m0_recovery_s)
    counts = _counts(scenario)
    if counts[0] > MAX_IMAGES + 1:
        raise scenario.source.error(
            ("segments",), f"the segments have {counts[0]} images. The limit is {MAX_IMAGES}."
        )
    _limits(scenario, counts[0], None)  # the scanner must leave each bound a value
    for part, segment in zip(scenario.parts, acquisition.protocol.segments):
        if scenario.scanner.is_siemens:
            with part.placing_errors(scenario.source):
                _check_pulse_lengths(part, segment)
    _check_budgets(scenario, None)


def _section(scenario: Scenario) -> ScheduleLimits:
    if scenario.schedule is None:
        raise scenario.source.error(
            (), "the scenario has no schedule section to optimize within. Add one."
        )
    return scenario.schedule


def _image_ranges(scenario: Scenario, acquisition: Acquisition) -> list[tuple[int, int]]:
    """The fewest and the most images of each segment, without an M0 image."""
    return [
        (segment.images or 0,) * 2 if segment.playback else part.bounds.images or (0, 0)
        for part, segment in zip(scenario.parts, acquisition.protocol.segments)
    ]


def _counts(scenario: Scenario) -> range:
    fewest, most = np.sum(_image_ranges(scenario, scenario.acquisition), axis=0).tolist()
    has_m0 = bool(_section(scenario).m0_recovery_s)
    return range(fewest + has_m0, most + has_m0 + 1)


def _fits_table(scenario: Scenario) -> bool:
    """Whether five columns can hold the sequence."""
    is_cw = scenario.protocol.standard and scenario.parts[0].saturation.name == "cw"
    return bool(is_cw) and not scenario.readout.steady_state


def _plays_table(scenario: Scenario) -> bool:
    is_bruker = scenario.scanner.intended_target == "bruker"
    return is_bruker and not targets.unplayable_sequence("bruker", scenario.acquisition)


def _used_fields(segment: Segment) -> list[str]:
    """The values of the schedule that change what a segment of a scenario's blocks plays."""
    is_used = {"b1_ut": segment.saturation, "offset_ppm": segment.saturation}
    is_used |= {"tsat_s": segment.tsat_block}  # type: ignore[dict-item]
    return [field for field in Schedule._fields if is_used.get(field, True)]


def _bounds(part: Part, segment: Segment) -> dict[str, Bound]:
    return {field: getattr(part.bounds, field) for field in _used_fields(segment)}


def _limits(scenario: Scenario, images: int, narrowing: _Narrowing) -> Limits:
    section = _section(scenario)
    acquisition = scenario.acquisition
    has_m0 = bool(section.m0_recovery_s)
    ranges = _image_ranges(scenario, acquisition)
    spare = max(images - has_m0 - sum(fewest for fewest, _ in ranges), 0)
    parts = []
    for part, segment, (fewest, most) in zip(scenario.parts, acquisition.protocol.segments, ranges):
        with part.placing_errors(scenario.source):
            count = min(fewest + spare, most)
            limits = segment_limits(acquisition, segment, count, _bounds(part, segment))
            if not segment.playback:
                limits = for_hardware(narrowing(limits, has_m0) if narrowing else limits)
            parts.append(limits)
    is_hybrid = scenario.scanner.target == "pulseq-hybrid"
    with _placing_errors(scenario):
        parts = with_one_flip(parts) if is_hybrid else parts
    shared_flip = parts[0].bound("flip_deg")
    if section.m0_recovery_s:
        parts[0] = with_m0(parts[0], section.m0_recovery_s)
    limits = joined_limits(
        acquisition, parts, section.max_time_s, section.max_b1_rms_ut or math.inf
    )
    return limits.with_bound("flip_deg", shared_flip) if is_hybrid else limits


@contextlib.contextmanager
def _placing_errors(scenario: Scenario) -> Iterator[None]:
    try:
        yield
    except LimitError as error:
        raise scenario.source.error(error.keys, str(error)) from None


def _check_bounds(
    part: Part, segment: Segment, acquisition: Acquisition, m0_recovery_s: float | None
) -> None:
    used = _used_fields(segment)
    for field in ("images", *used):
        if getattr(part.bounds, field) is None:
            raise LimitError(
                ("schedule",),
                f"schedule.{field} is missing. Add it; `autoprotocol init` writes a complete "
                "example.",
            )
    stated = part.bounds if part.position is None else part.keys.schedule
    for field in Schedule._fields:
        if field not in used and getattr(stated, field, None):
            raise bound_error(field, "does nothing for these blocks. Remove it.")
    fewest, most = part.bounds.images or (0, 0)
    bounds = _bounds(part, segment)
    for field, bound in bounds.items():
        if isinstance(bound.low, tuple) and fewest != most:
            raise bound_error(
                field,
                f"lists {len(bound.low)} values, but schedule.images is a range. Give one value "
                "for each image.",
            )
    limits = segment_limits(acquisition, segment, fewest, bounds)
    # With other blocks, a recovery that is too short for them is raised instead.
    least_s = limits.acquisition.shortest_trec_s(limits.low).max() * segment.is_standard
    for field, ends in (
        ("tsat_s", limits.bound("tsat_s")[:2]),
        ("trec_s", limits.bound("trec_s")[:2]),
        ("m0_recovery_s", [m0_recovery_s] if m0_recovery_s else []),
    ):
        if not acquisition.hardware.is_on_raster(np.array(ends)):
            raster_us = acquisition.hardware.raster_s * 1e6
            raise bound_error(field, f"is off the raster. Round it to {raster_us:g} µs.")
        if field != "tsat_s" and np.min(ends, initial=math.inf) < least_s:
            raise bound_error(
                field,
                f"goes down to {np.min(ends):g}, but it includes readout.delay_s and the "
                f"readout. Raise it to {least_s:g} or more.",
            )
    if not limits.high.flip_deg.any():
        raise bound_error("flip_deg", "is always 0, so no signal. Raise it.")


def _check_pulse_lengths(part: Part, segment: Segment) -> None:
    bound = part.bounds.tsat_s
    is_single = segment.saturation and not segment.saturation.pulse_s
    if is_single and bound and not bound.shared and np.ptp(np.array(bound[:2])) > 0:
        raise bound_error("tsat_s", _SAME_LENGTH)


def _check_budgets(scenario: Scenario, narrowing: _Narrowing) -> None:
    counts = _counts(scenario)
    fewest = _limits(scenario, counts[0], narrowing)
    candidates = (_limits(scenario, images, narrowing) for images in counts)
    if not (fewest.fits_time(fewest.low) and any(map(is_affordable, candidates))):
        with _placing_errors(scenario):
            raise budget_error(fewest)

"""The limits of `optimize`: the schedule section's, narrowed to what the scanner can play."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.scenario.narrowing import (
    bound_error,
    for_bruker,
    for_hardware,
    with_m0,
    with_tr_floor,
)
from autoprotocol.scenario.schema import Scenario, ScheduleLimits
from autoprotocol.schedule import bruker, targets
from autoprotocol.schedule.limits import Bound, Limits, scanner_breaches
from autoprotocol.schedule.power import scan_rms_ut
from autoprotocol.schedule.record import Schedule

_Narrowing: TypeAlias = Callable[[Scenario, Limits], Limits] | None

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

    best = (next(filter(_is_affordable, choices(images)), None) for images in _counts(scenario))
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
        raise bound_error(
            scenario,
            "m0_recovery_s",
            f"is {m0_recovery_s:g}, but a Bruker method needs {recovery_s:g} for its readout. "
            "Raise it, or state a shorter readout.duration_s.",
        )
    _check_budgets(scenario, for_bruker)


def check_schedule(scenario: Scenario) -> None:
    """What must hold for a scenario to load, that of a stored run included."""
    if not scenario.schedule:
        return
    section, acquisition = _section(scenario), scenario.acquisition
    fewest, most = section.images
    for field in Schedule._fields:
        values = getattr(section, field).low
        if isinstance(values, tuple) and not fewest == most == len(values):
            raise bound_error(
                scenario,
                field,
                f"lists {len(values)} values, but schedule.images is "
                f"{fewest if fewest == most else 'a range'}. Give one value for each image.",
            )
    for field, ends in (
        ("tsat_s", section.tsat_s[:2]),
        ("trec_s", section.trec_s[:2]),
        ("m0_recovery_s", [section.m0_recovery_s] if section.m0_recovery_s else []),
    ):
        if not acquisition.hardware.is_on_raster(np.array(ends)):
            raster_us = acquisition.hardware.raster_s * 1e6
            raise bound_error(scenario, field, f"is off the raster. Round it to {raster_us:g} µs.")
        if field != "tsat_s" and np.min(ends, initial=math.inf) < acquisition.shortest_trec_s:
            raise bound_error(
                scenario,
                field,
                f"goes down to {np.min(ends):g}, but it includes readout.delay_s and the "
                f"readout. Raise it to {acquisition.shortest_trec_s:g} or more.",
            )
    limits = _limits(scenario, fewest, None)
    if not limits.high.flip_deg.any():
        raise bound_error(scenario, "flip_deg", "is always 0, so no signal. Raise it.")
    _check_target(scenario, limits)
    _check_budgets(scenario, None)


def _section(scenario: Scenario) -> ScheduleLimits:
    if scenario.schedule is None:
        raise scenario.source.error(
            (), "the scenario has no schedule section to optimize within. Add one."
        )
    return scenario.schedule


def _counts(scenario: Scenario) -> range:
    section = _section(scenario)
    fewest, most = (count + bool(section.m0_recovery_s) for count in section.images)
    return range(fewest, most + 1)


def _is_affordable(limits: Limits) -> bool:
    return limits.fits_time(limits.low) and not limits.breaches(limits.gentlest())


def _fits_table(scenario: Scenario) -> bool:
    """Whether five columns can hold the sequence."""
    return scenario.saturation.name == "cw" and not scenario.readout.steady_state


def _plays_table(scenario: Scenario) -> bool:
    is_bruker = scenario.scanner.intended_target == "bruker"
    return is_bruker and not targets.unplayable_sequence("bruker", scenario.acquisition)


def _limits(scenario: Scenario, images: int, narrowing: _Narrowing) -> Limits:
    section = _section(scenario)
    fewest, most = section.images
    limits = Limits(
        scenario.acquisition,
        min(max(images - bool(section.m0_recovery_s), fewest), most),
        tuple(getattr(section, field) for field in Schedule._fields),
        section.max_time_s,
        section.max_b1_rms_ut or math.inf,
    )
    limits = for_hardware(scenario, narrowing(scenario, limits) if narrowing else limits)
    if scenario.scanner.target == "pulseq-hybrid":
        flip = limits.bound("flip_deg")
        limits = limits.with_bound("flip_deg", flip._replace(shared=flip.low != flip.high))
    return with_m0(limits, section.m0_recovery_s) if section.m0_recovery_s else limits


def _check_target(scenario: Scenario, limits: Limits) -> None:
    scanner, section = scenario.scanner, _section(scenario)

    def varies(bound: Bound) -> bool:
        return not bound.shared and np.ptp(np.array(bound[:2])) > 0

    is_listed = isinstance(section.flip_deg.low, tuple)
    if scanner.target == "pulseq-hybrid" and is_listed and varies(section.flip_deg):
        raise bound_error(scenario, "flip_deg", f"varies, but {targets.ONE_FLIP}")
    if scanner.is_siemens and not limits.acquisition.saturation.pulse_s and varies(section.tsat_s):
        raise bound_error(scenario, "tsat_s", _SAME_LENGTH)


def _check_budgets(scenario: Scenario, narrowing: _Narrowing) -> None:
    counts = _counts(scenario)
    limits = _limits(scenario, counts[0], narrowing)
    error, acquisition, gentlest = scenario.source.error, limits.acquisition, limits.gentlest()
    if not limits.fits_time(limits.low):
        floor = " with a Bruker method's TR floor" * limits.tr_floor
        raise error(
            ("schedule", "max_time_s"),
            f"{limits.images} images need at least {acquisition.time_s(limits.low):.6g} s{floor}, "
            f"but max_time_s is {limits.max_time_s:g}. Raise it or lower schedule.images.",
        )
    if any(_is_affordable(_limits(scenario, images, narrowing)) for images in counts):
        return
    if found := scanner_breaches(gentlest, acquisition):
        raise error(
            ("scanner",),
            f"even the gentlest schedule within the bounds breaks a limit: {found[0]}. Raise that "
            "if the scanner allows it, or change the saturation, the readout or the bounds.",
        )
    raise error(
        ("schedule", "max_b1_rms_ut"),
        f"the gentlest schedule within the bounds has a B1 RMS of "
        f"{scan_rms_ut(gentlest, acquisition):.4g} µT, but max_b1_rms_ut is "
        f"{limits.max_b1_rms_ut:g}. Raise it, lower b1_ut or tsat_s, or allow more recovery.",
    )

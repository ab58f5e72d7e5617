"""The bounds of one segment, narrowed to what its blocks and a scanner can play.

Each function takes the limits of a protocol that has only that segment, and refuses them only if a
bound is left with no value.
"""

import math
from dataclasses import replace

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.schedule import bruker, power
from autoprotocol.schedule.bounds import Bound
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.protocol import Protocol, Segment
from autoprotocol.schedule.pulses import Role

_LEAST_TSAT_S = 1e-3  # a Bruker method refuses 0
_FLIP_STEP_DEG = 0.1
_SHORT_PULSE_S = 0.25  # water's oscillation outlasts a shorter one


class LimitError(InputError):
    """No schedule keeps a limit.

    Args:
        keys: Where a scenario or one of its segments states the value to change.
        message: The problem and its remedy.
    """

    def __init__(self, keys: tuple[str, ...], message: str) -> None:
        super().__init__(message)
        self.keys = keys


def bound_error(field: str, problem: str) -> LimitError:
    """An error at this key of a schedule section."""
    return LimitError(("schedule", field), f"{field} {problem}")


def within(
    limits: Limits, field: str, least: float | np.ndarray, most: float | np.ndarray, why: str
) -> Limits:
    """Cut one bound to these ends. `why` completes "leaves no value that"."""
    bound = limits.bound(field)
    low = np.maximum(bound.low, least)
    high = np.minimum(bound.high, most)
    narrowed = Bound.of(low, high, bound.shared, bound.exclude)
    first, *_, last = narrowed.ends(limits.images)
    if np.any(first > last):
        raise bound_error(field, f"leaves no value that {why}. Change one of the two.")
    return limits.with_bound(field, narrowed)


def for_bruker(limits: Limits, has_m0: bool) -> Limits:
    """Narrow each bound to what the method plays."""
    hardware = limits.acquisition.hardware
    is_locked = bruker.is_spin_lock(limits.acquisition)

    def above(field: str, limit: float, step: float) -> np.ndarray:
        return np.where(np.greater(limits.bound(field).low, limit), limit, limit + step)

    # An offset without B1 plays nothing, so a listed one may be anything.
    is_free = np.equal(limits.bound("b1_ut").high, 0)
    if not isinstance(limits.bound("offset_ppm").low, tuple):
        is_free = is_free.all()
    least_ppm = bruker.LEAST_LOCK_PPM if is_locked else -bruker.MAX_OFFSET_PPM
    least_deg = above("flip_deg", bruker.FLIP_ABOVE_DEG, _FLIP_STEP_DEG)
    for field, least, most, words in (
        ("b1_ut", 0, bruker.MAX_B1_UT, f"up to {bruker.MAX_B1_UT:g}"),
        ("tsat_s", above("tsat_s", 0, hardware.up(_LEAST_TSAT_S)), math.inf, "above 0"),
        (
            "offset_ppm",
            np.where(is_free, -math.inf, least_ppm),
            np.where(is_free, math.inf, bruker.MAX_OFFSET_PPM),
            f"from {least_ppm:g} to {bruker.MAX_OFFSET_PPM:g}" + " in a spin-lock" * is_locked,
        ),
        (
            "flip_deg",
            least_deg,
            bruker.MAX_FLIP_DEG,
            f"above {bruker.FLIP_ABOVE_DEG:g} and up to {bruker.MAX_FLIP_DEG:g}",
        ),
    ):
        limits = within(limits, field, least, most, f"the scanner's Bruker method plays, {words}")
    return with_tr_floor(limits, has_m0)


def with_tr_floor(limits: Limits, has_m0: bool) -> Limits:
    """Raise the least recovery until the shortest schedule keeps a Bruker method's TR floor."""
    hardware = limits.acquisition.hardware
    tsat_s = limits.low.tsat_s
    first_s = hardware.up(_LEAST_TSAT_S) if has_m0 else tsat_s[0]
    recovery_s = bruker.least_recovery_s(limits.acquisition)
    least_s = hardware.nearest(recovery_s + np.maximum(first_s - tsat_s, 0))
    why = (
        f"the scanner's Bruker method plays: each TR must hold the longer of its own Tsat and the "
        f"first image's, and {recovery_s:g} s for readout.delay_s and readout.duration_s. That "
        f"needs up to {least_s.max():g}"
    )
    if limits.bound("trec_s").shared or not np.ptp(least_s):
        least_s = least_s.max()
    return within(limits, "trec_s", least_s, math.inf, why)._replace(tr_floor=True)


def for_hardware(limits: Limits) -> Limits:
    """Narrow each bound to the scanner's limits and to the time that the blocks need."""
    hardware = limits.acquisition.hardware
    segment = _segment(limits)
    roles: tuple[tuple[str, Role, int], ...] = (
        ("b1_ut", "preparation", 1000),
        ("flip_deg", "readout", 10),
    )
    for field, role, steps in roles:
        if peak_ut := _peak_ut_per_unit(limits, field, role):
            most = np.floor(steps * hardware.max_b1_peak_ut / peak_ut + 1e-9) / steps
            limits = within(limits, field, 0, most, f"keeps scanner.max_b1_peak_ut, up to {most:g}")
    reach = hardware.max_offset_ppm
    why = f"is within scanner.max_offset_ppm, {reach:g}"
    limits = within(limits, "offset_ppm", -reach, reach, why)

    if segment.saturation:
        limits = _for_saturation(limits)
    elif segment.tsat_block:
        least_s = segment.tsat_block.shortest_tsat_s(hardware)
        why = f"holds the pulses of {type(segment.tsat_block).__name__}, from {least_s:g}"
        limits = within(limits, "tsat_s", least_s, math.inf, why)
    else:
        limits = within(limits, "tsat_s", 0, 0, "is 0, as it must be where no block fills it")
    ends = (limits.low, limits.high)
    least_s = max(float(limits.acquisition.shortest_trec_s(end).max()) for end in ends)
    why = f"holds the readout and the other blocks, from {least_s:g}"
    return within(limits, "trec_s", least_s, math.inf, why)


def _segment(limits: Limits) -> Segment:
    (segment,) = limits.acquisition.protocol.segments
    return segment


def _peak_ut_per_unit(limits: Limits, field: str, role: Role) -> float:
    """By how much the peak of this role's pulses rises with each unit of a schedule's value."""
    schedules = (limits.high._replace(**{field: np.full(limits.images, x)}) for x in (0.0, 1.0))
    rises_rad_s = [
        np.abs(one.pulse.amplitude_rad_s - zero.pulse.amplitude_rad_s).max() * one.pulse.shape.peak
        for (zero, _), (one, _) in zip(*(power.pulses_of(x, limits.acquisition) for x in schedules))
        if one.role == role and np.ndim(one.pulse.amplitude_rad_s)
    ]
    return float(max(rises_rad_s, default=0.0)) / units.GAMMA_RAD_S_PER_UT


def _for_saturation(limits: Limits) -> Limits:
    """A train's Tsat is whole pulses. That of one pulse keeps the limits on length and duty."""
    hardware = limits.acquisition.hardware
    saturation = _segment(limits).saturation
    assert saturation
    low, high = map(np.asarray, limits.bound("tsat_s")[:2])
    if saturation.pulse_s:
        period_s = saturation.pulse_s + saturation.gap_s
        for key, value, remedy in (
            ("max_pulse_s", saturation.pulse_s, "Shorten saturation.pulse_s"),
            ("max_duty_cycle", saturation.pulse_s / period_s, "Lengthen saturation.gap_s"),
        ):
            if round(value, 9) > (limit := getattr(hardware, key)):
                raise LimitError(
                    ("saturation",),
                    f"the pulses reach {value:.4g}, but scanner.{key} is {limit:g}. "
                    f"{remedy}, or raise that limit if the scanner allows it.",
                )
        why = f"is whole pulses, n × {period_s:g} s - {saturation.gap_s:g} s, by saturation.pulse_s"
        return within(limits, "tsat_s", saturation.whole(low, 1), saturation.whole(high, -1), why)
    most_s = np.floor(hardware.max_pulse_s / hardware.raster_s + 1e-6) * hardware.raster_s
    why = f"is within scanner.max_pulse_s, {most_s:g}; a longer saturation needs a train of pulses"
    limits = within(limits, "tsat_s", 0, round(most_s, 9) if math.isfinite(most_s) else most_s, why)
    least_s = hardware.up(float(low.max()) * (1 / hardware.max_duty_cycle - 1))
    why = f"keeps scanner.max_duty_cycle, from {least_s:g}"
    return within(limits, "trec_s", least_s, math.inf, why)


def with_m0(limits: Limits, recovery_s: float) -> Limits:
    """An unsaturated image comes first, at the largest flip angle or the shared one."""
    flip = limits.bound("flip_deg")
    acquisition = limits.acquisition
    tsat_s = 0 if acquisition.has_trains else acquisition.hardware.up(_LEAST_TSAT_S)
    flips = flip[:2] if flip.shared else (np.max(flip.high),) * 2
    firsts = ((0, 0), (tsat_s, tsat_s), (0, 0), flips, (recovery_s, recovery_s))
    bounds = (
        Bound.of(np.append(first[0], low), np.append(first[1], high), bound.shared, bound.exclude)
        for first, low, high, bound in zip(firsts, limits.low, limits.high, limits.bounds)
    )
    return limits._replace(images=limits.images + 1, bounds=tuple(bounds))


def with_solver(protocol: Protocol, limits: list[Limits]) -> Protocol:
    """Mark the segments whose one short pulse a search must solve numerically.

    A search measures which solver suits a plain protocol. Any other gets the analytical one.
    """

    def marked(segment: Segment, bounds: Limits) -> Segment:
        saturation = segment.saturation
        is_short = bounds.high.tsat_s.max() < _SHORT_PULSE_S
        if saturation and not saturation.pulse_s and is_short:
            return replace(segment, is_numerical=True)
        return segment

    return protocol if protocol.standard else Protocol([*map(marked, protocol.segments, limits)])

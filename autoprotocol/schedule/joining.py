"""The limits of a whole protocol, from those of its segments."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from autoprotocol.schedule import power, targets
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound, joined_bound
from autoprotocol.schedule.limits import Limits, scanner_breaches
from autoprotocol.schedule.narrowing import LimitError, bound_error, with_solver
from autoprotocol.schedule.protocol import Protocol, Segment
from autoprotocol.schedule.record import Schedule


def segment_limits(
    acquisition: Acquisition, segment: Segment, images: int, bounds: Mapping[str, Bound]
) -> Limits:
    """The limits of one segment alone, without budgets.

    Args:
        acquisition: Of the whole protocol.
        segment: One of its segments.
        images: Its number of images.
        bounds: By field. One that is left out is held at 0. A file's rows are held as they are.
    """
    if segment.playback:
        bounds = {
            x: Bound.of(held, held) for x, held in segment.playback.schedule._asdict().items()
        }
    for field, bound in bounds.items():
        if np.ndim(bound.low) and np.size(bound.low) != images:
            raise bound_error(
                field,
                f"lists {np.size(bound.low)} values, but schedule.images is {images}. Give one "
                "value for each image.",
            )
    alone = acquisition._replace(protocol=Protocol([replace(segment, images=None)]))
    ordered = tuple(bounds.get(field, Bound(0.0, 0.0)) for field in Schedule._fields)
    return Limits(alone, images, ordered, math.inf)


def joined_limits(
    acquisition: Acquisition, parts: Sequence[Limits], max_time_s: float, max_b1_rms_ut: float
) -> Limits:
    """The segments' bounds in order, under one budget of time and one of power."""
    counts = [part.images for part in parts]
    bounds = tuple(joined_bound(column, counts) for column in zip(*(x.bounds for x in parts)))
    acquisition = acquisition._replace(protocol=with_solver(acquisition.protocol, list(parts)))
    tr_floor = parts[0].tr_floor
    return Limits(acquisition, sum(counts), bounds, max_time_s, max_b1_rms_ut, tr_floor)


def with_one_flip(parts: Sequence[Limits]) -> list[Limits]:
    """Give all segments the flip angles that each allows, as a hybrid file needs."""
    low = max(part.low.flip_deg.max() for part in parts)
    high = min(part.high.flip_deg.min() for part in parts)
    if low > high:
        raise bound_error("flip_deg", f"varies, but {targets.ONE_FLIP}")
    return [part.with_bound("flip_deg", Bound.of(low, high, bool(low < high))) for part in parts]


def is_affordable(limits: Limits) -> bool:
    """Whether any schedule keeps all the limits."""
    return limits.fits_time(limits.low) and not limits.breaches(limits.gentlest())


def budget_error(limits: Limits) -> LimitError:
    """Say which budget rules out every schedule, for limits that are not affordable."""
    acquisition = limits.acquisition
    gentlest = limits.gentlest()
    if not limits.fits_time(limits.low):
        floor = " with a Bruker method's TR floor" * limits.tr_floor
        return LimitError(
            ("schedule", "max_time_s"),
            f"{limits.images} images need at least {acquisition.time_s(limits.low):.6g} s{floor}, "
            f"but max_time_s is {limits.max_time_s:g}. Raise it or lower schedule.images.",
        )
    if broken := scanner_breaches(gentlest, acquisition):
        for index, segment in enumerate(acquisition.protocol.segments):
            alone = acquisition._replace(protocol=Protocol([segment]), dummy_images=0)
            if segment.playback and broken[0] in scanner_breaches(segment.playback.schedule, alone):
                return LimitError(
                    ("scanner",),
                    f"the file of {segment.name or f'segment {index + 1}'} breaks a limit: "
                    f"{broken[0]}. Raise that if the scanner allows it, or use another file.",
                )
        return LimitError(
            ("scanner",),
            f"even the gentlest schedule within the bounds breaks a limit: {broken[0]}. Raise that "
            "if the scanner allows it, or change the saturation, the readout or the bounds.",
        )
    return LimitError(
        ("schedule", "max_b1_rms_ut"),
        f"the gentlest schedule within the bounds has a B1 RMS of "
        f"{power.scan_rms_ut(gentlest, acquisition):.4g} µT, but max_b1_rms_ut is "
        f"{limits.max_b1_rms_ut:g}. Raise it, lower b1_ut or tsat_s, or allow more recovery.",
    )

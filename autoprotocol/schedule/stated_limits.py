"""The limits of a protocol that is built in Python, checked as a scenario's are."""

import math
from collections.abc import Mapping

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.bounds import Bound, BoundLike
from autoprotocol.schedule.joining import budget_error, is_affordable, joined_limits, segment_limits
from autoprotocol.schedule.limits import Limits
from autoprotocol.schedule.narrowing import for_hardware
from autoprotocol.schedule.protocol import Segment
from autoprotocol.schedule.record import MAX_IMAGES, PHYSICAL_RANGE


def protocol_limits(
    acquisition: Acquisition,
    bounds: Mapping[str, BoundLike],
    by_segment: Mapping[str, Mapping[str, BoundLike]],
    max_time_s: float,
    max_b1_rms_ut: float,
) -> Limits:
    """Check and join the arguments of `DesignSpace.of`."""
    segments = acquisition.protocol.segments
    names = [segment.name for segment in segments]
    for name in by_segment.keys() - names:
        raise InputError(f"no segment is called {name!r}. Their names are {names}.")
    if not (0 < max_time_s < math.inf and max_b1_rms_ut > 0):
        raise InputError("max_time_s and max_b1_rms_ut must be above 0, and the time finite.")
    parts = []
    for number, segment in enumerate(segments, 1):
        try:
            stated = {**bounds, **by_segment.get(segment.name, {})}
            parts.append(_segment_limits(acquisition, segment, stated))
        except InputError as error:
            raise InputError(f"in {segment.name or f'segment {number}'}, {error}") from None
    limits = joined_limits(acquisition, parts, max_time_s, max_b1_rms_ut)
    if not is_affordable(limits):
        raise budget_error(limits)
    return limits


def _segment_limits(
    acquisition: Acquisition, segment: Segment, stated: Mapping[str, BoundLike]
) -> Limits:
    if not segment.images or not 0 < segment.images <= MAX_IMAGES:
        raise InputError(f"images is {segment.images}. Give a count from 1 to {MAX_IMAGES}.")
    if segment.playback:
        return segment_limits(acquisition, segment, segment.images, {})
    segment.check_playable(acquisition.scanner)
    needed = ["flip_deg", "trec_s", *["tsat_s"] * bool(segment.tsat_block)]
    needed += ["b1_ut", "offset_ppm"] * bool(segment.saturation)
    if missing := [field for field in needed if field not in stated]:
        raise InputError(f"{missing[0]} has no bound. Give a number or (low, high).")
    bounds = {field: _bound(field, value) for field, value in stated.items()}
    if not segment.tsat_block:
        bounds.pop("tsat_s", None)
    for field in bounds.keys() & {"tsat_s", "trec_s"}:
        if not acquisition.hardware.is_on_raster(np.array(bounds[field][:2])):
            raster_us = acquisition.hardware.raster_s * 1e6
            raise InputError(f"{field} is off the raster. Round it to {raster_us:g} µs.")
    return for_hardware(segment_limits(acquisition, segment, segment.images, bounds))


def _bound(field: str, value: BoundLike) -> Bound:
    if field not in PHYSICAL_RANGE:
        raise InputError(f"{field} is no value of a schedule. Use {', '.join(PHYSICAL_RANGE)}.")
    try:
        if isinstance(value, Bound):
            bound = Bound.of(*value)
        else:
            bound = Bound.of(*np.broadcast_to(np.asarray(value, float), 2))
    except TypeError, ValueError:
        raise InputError(f"{field} is no bound. Give a number, (low, high) or a Bound.") from None
    least, most = PHYSICAL_RANGE[field]
    if not np.all(np.diff(np.broadcast_arrays(least, bound.low, bound.high, most), axis=0) >= 0):
        raise InputError(f"{field} must run from low to high, within {least:g} to {most:g}.")
    if bound.exclude and field != "offset_ppm":
        raise InputError(f"{field} cannot exclude a band. Only offset_ppm can.")
    return bound

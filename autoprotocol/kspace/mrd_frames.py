"""The frames of an ISMRMRD file, in the order of their acquisition, and their protocol."""

import numpy as np
from ismrmrd.xsd import ismrmrdHeader
from jaxtyping import Float, Int, Shaped

from autoprotocol.errors import InputError
from autoprotocol.kspace.raw import Recorded

_SIEMENS_TICK_S = 2.5e-3  # the format itself gives its time stamps no unit
_DAY_S = 86_400


def frames(
    header: ismrmrdHeader, heads: Shaped[np.ndarray, " readout"], is_siemens: bool
) -> tuple[Int[np.ndarray, " readout"], Recorded]:
    """Group readouts into frames. A frame is one repetition of one contrast.

    Args:
        header: The file's XML header.
        heads: The headers of one slice's imaging readouts.
        is_siemens: Whether the time stamps are a Siemens scanner's.

    Returns:
        Each readout's frame, from 0, and what the file records of the protocol.
    """
    counters = heads["idx"]
    for name in ("phase", "set"):
        if np.ptp(counters[name]):
            raise InputError(
                f"its {name} counter has {len(np.unique(counters[name]))} values. Keep one, or "
                "move it to `repetition` if it counts the frames."
            )
    pairs = np.column_stack([counters["contrast"], counters["repetition"]]).astype(int)
    pairs, frame = np.unique(pairs, axis=0, return_inverse=True)
    frame = frame.ravel()
    contrasts, repetitions = pairs.T

    is_timed = is_siemens and np.ptp(heads["acquisition_time_stamp"]) > 0
    clock = _siemens_times_s(heads) if is_timed else np.arange(len(heads))
    _check_one_after_another(counters[np.argsort(clock, kind="stable")], len(pairs))
    middles = np.bincount(frame, clock) / np.bincount(frame)
    if not is_timed:
        _check_no_gaps(contrasts, repetitions)
        for contrast in np.unique(contrasts):  # the counter outranks the order in the file
            middles[contrasts == contrast] = np.sort(middles[contrasts == contrast])
    order = np.argsort(middles, kind="stable")
    time_s = middles[order] - middles.min() if is_timed else None
    return order.argsort()[frame], Recorded(time_s, *_flips_and_tr(header, contrasts[order]))


def _siemens_times_s(heads: Shaped[np.ndarray, " readout"]) -> Float[np.ndarray, " readout"]:
    """The time since the file's first readout. The stamps restart at midnight."""
    ticks = heads["acquisition_time_stamp"].astype(np.int64)
    return ((ticks - ticks[0]) * _SIEMENS_TICK_S + _DAY_S / 2) % _DAY_S - _DAY_S / 2


def _check_one_after_another(counters: Shaped[np.ndarray, " readout"], frame_count: int) -> None:
    """Refuse echoes and long-term averages, given the counters in the order of acquisition."""
    new_contrast = np.diff(counters["contrast"]) != 0
    new_frame = new_contrast | (np.diff(counters["repetition"]) != 0)
    if new_contrast.sum() >= frame_count:
        raise InputError(
            "its contrasts alternate from readout to readout, as echoes do. Keep one echo."
        )
    if new_frame.sum() >= frame_count and np.ptp(counters["average"]):
        raise InputError(
            "other frames lie between the averages of one frame. Keep one average, or make each "
            "a repetition."
        )


def _check_no_gaps(
    contrasts: Int[np.ndarray, " frame"], repetitions: Int[np.ndarray, " frame"]
) -> None:
    """Without times the frames are evenly spaced, so a missing one would shift all after it.

    A contrast may skip repetitions that another has, where they count all frames together.
    """
    for index in np.flatnonzero((np.diff(contrasts) == 0) & (np.diff(repetitions) > 1)):
        missing = np.setdiff1d(np.arange(*repetitions[index : index + 2]), repetitions)
        if len(missing):
            raise InputError(
                f"repetition {missing[0]} is missing, and no times are recorded. If the frames "
                "are evenly spaced, number them without gaps; if not, give `time_s` in the .npz "
                "layout of docs/dce.md."
            )


def _flips_and_tr(
    header: ismrmrdHeader, contrasts: Int[np.ndarray, " frame"]
) -> tuple[Float[np.ndarray, " frame"] | None, float | None]:
    """Each frame's flip angle in degrees and the TR in s, or None where the header is unclear."""
    flips, trs, tes = (
        getattr(header.sequenceParameters, name, None) or []
        for name in ("flipAngle_deg", "TR", "TE")
    )
    if contrasts.max() >= len(flips) > 0:
        raise InputError(
            f"it has {contrasts.max() + 1} contrasts but {len(flips)} flip angles. Keep one echo, "
            "and give each contrast's angle in the header."
        )
    for name, values in {"TE": tes, "TR": trs}.items():
        used = sorted({values[index] for index in set(contrasts) if index < len(values)})
        if len(used) > 1:
            raise InputError(
                f"its contrasts have a {name} of {used} ms, but may differ only in flip angle. "
                f"Keep those of one {name}."
            )
    # Several angles for one contrast may be those of its frames, or of other pulses.
    has_flips = len(set(flips)) == 1 or (flips and contrasts.any())
    return (
        np.array(flips)[contrasts] if has_flips else None,
        trs[0] / 1000 if len(set(trs)) == 1 else None,
    )

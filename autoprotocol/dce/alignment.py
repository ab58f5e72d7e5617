"""Aligning a measured input function with the frames in time, and checking that it is usable."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import nnls

from autoprotocol.dce.inputs import compartment_mm
from autoprotocol.errors import InputError

_PEAKS_MM = (0.01, 200)
_BASELINE = 0.1  # of the peak
_LONGEST_STEP_S = 8.0  # beyond, a first pass of the usual width loses or gains over 5% of its area
_ROWS_OF_SLOW_RISE = 4
_MAX_EXTRAPOLATED = 0.2  # of the time from the peak to the last frame
_STEP_S = 0.5
_WASHOUT_TIMES_S = (10, 40, 160, 640)  # ve / Ktrans of the tissues that the mean curve may mix
_EVIDENCE = 20.0  # twice the log-likelihood ratio that shows the table's clock to be wrong


class CoarseTableError(InputError):
    """An input function's rows are too far apart to resolve the first pass."""


def check_table(
    time_s: Float[np.ndarray, " row"],
    plasma_mm: Float[np.ndarray, " row"],
    scan_s: float,
    name: str,
) -> None:
    """Refuse a table that does not hold the whole bolus, finely enough and in the right units.

    Args:
        time_s: The table's rising times.
        plasma_mm: Its concentration at each.
        scan_s: The time from the first frame to the last.
        name: The table's name, for messages.
    """
    peak = int(plasma_mm.argmax())
    if not _PEAKS_MM[0] <= plasma_mm[peak] <= _PEAKS_MM[1]:
        raise InputError(
            f"{name}: it peaks at {plasma_mm[peak]:g}. Give the plasma's concentration in mM, "
            f"with a peak from {_PEAKS_MM[0]:g} to {_PEAKS_MM[1]:g}."
        )
    if plasma_mm[0] > _BASELINE * plasma_mm[peak]:
        raise InputError(
            f"{name}: it starts at {plasma_mm[0]:.3g} mM, which is over {_BASELINE:.0%} of its "
            "peak, so the start of the bolus is missing. Begin it before the bolus, at 0 mM."
        )
    onset = int(np.argmax(plasma_mm > _BASELINE * plasma_mm[peak])) - 1
    if (rise_s := time_s[peak] - time_s[onset]) > 2 * scan_s:
        raise InputError(
            f"{name}: its bolus rises for {rise_s:g} s, but the scan lasts {scan_s:g} s. Give its "
            "times in seconds."
        )
    step_s = np.diff(time_s[onset : peak + 2]).max()
    if step_s > _LONGEST_STEP_S and peak - onset < _ROWS_OF_SLOW_RISE:
        raise CoarseTableError(
            f"{name}: its rows are {step_s:g} s apart at the bolus, too far to show the first "
            f"pass. Give a row at least every {_LONGEST_STEP_S:g} s there."
        )


def aligned(
    time_s: Float[np.ndarray, " row"],
    plasma_mm: Float[np.ndarray, " row"],
    frame_s: Float[np.ndarray, " frame"],
    signal: Float[np.ndarray, " frame"],
    name: str,
) -> tuple[Float[np.ndarray, " extended"], Float[np.ndarray, " extended"]]:
    """Shift a table in time to match the bolus in the frames. The fit refines that by seconds.

    Args:
        time_s: The table's times, on any clock.
        plasma_mm: Its concentration at each.
        frame_s: The times of the frames at the last flip angle.
        signal: The tissue's mean signal in each of those.
        name: The table's name, for messages.

    Returns:
        The table on the frames' clock, with its washout continued to the last frame.

    Raises:
        InputError: If it ends too early for that.
    """
    stated_peak_s = time_s[plasma_mm.argmax()]
    since_peak_s = time_s - stated_peak_s
    peak_s = _peak_time(since_peak_s, plasma_mm, frame_s, signal, stated_peak_s)
    needed_s = frame_s[-1] - peak_s
    if since_peak_s[-1] < (1 - _MAX_EXTRAPOLATED) * needed_s:
        raise InputError(
            f"{name}: it ends {since_peak_s[-1]:.3g} s after its peak, but the frames go on for "
            f"{needed_s:.0f} s after theirs. Give a table that lasts as long, with its times in "
            "seconds and not minutes, or leave out the later frames."
        )
    later_s = np.arange(since_peak_s[-1] + 1, needed_s + 60, 5.0)
    later_mm = _washout_mm(since_peak_s, plasma_mm, later_s)
    return peak_s + np.append(since_peak_s, later_s), np.append(plasma_mm, later_mm)


def _peak_time(
    since_peak_s: Float[np.ndarray, " row"],
    plasma_mm: Float[np.ndarray, " row"],
    frame_s: Float[np.ndarray, " frame"],
    signal: Float[np.ndarray, " frame"],
    stated_s: float,
) -> float:
    """The table's peak time with which a mixture of tissues best fits the mean signal."""
    span_s = np.ptp(frame_s)
    fine_s = np.arange(max(since_peak_s[0], -span_s), span_s + _STEP_S, _STEP_S)
    plasma = np.interp(fine_s, since_peak_s, plasma_mm)
    tissue_mm = compartment_mm(plasma, _STEP_S / np.array(_WASHOUT_TIMES_S))
    curves = [plasma, *np.asarray(tissue_mm, float).T]

    def misfit(peak_s: float) -> float:
        tissues = [np.interp(frame_s - peak_s, fine_s, x, left=0) for x in curves]
        return nnls(np.column_stack([np.ones(len(signal)), *tissues]), signal)[1] ** 2

    best_s = min(np.arange(frame_s[0], frame_s[-1] + _STEP_S, 2 * _STEP_S), key=misfit)
    # Without a clear bolus, as in a healthy brain, the table's own clock is the better guess.
    is_clear = misfit(stated_s) > misfit(best_s) * np.exp(_EVIDENCE / len(signal))
    return float(best_s if is_clear or not frame_s[0] <= stated_s <= frame_s[-1] else stated_s)


def _washout_mm(
    since_peak_s: Float[np.ndarray, " row"],
    plasma_mm: Float[np.ndarray, " row"],
    later_s: Float[np.ndarray, " later"],
) -> Float[np.ndarray, " later"]:
    """Extrapolate with an exponential through the last third of the washout. It never rises."""
    tail_s = np.linspace(2 / 3, 1, 50) * max(since_peak_s[-1], 1)
    tail_mm = np.maximum(np.interp(tail_s, since_peak_s, plasma_mm), 1e-3 * plasma_mm.max())
    slope, intercept = np.polyfit(tail_s - tail_s[-1], np.log(tail_mm), 1)
    last_mm = min(np.exp(intercept), tail_mm.max() * (1 - 1e-3))  # the peak stays the highest row
    return last_mm * np.exp(min(slope, 0) * (later_s - tail_s[-1]))

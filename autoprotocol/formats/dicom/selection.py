"""Which frames of an export are the scan's images, and in what order they were acquired."""

from pathlib import Path

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.formats.dicom.frames import Frame
from autoprotocol.formats.dicom.vendors import COMBINED
from autoprotocol.formats.echoes import echo_index

_DAY_S = 86_400


def select(path: Path, frames: list[Frame], echo: int | None) -> list[Frame]:
    """Keep one echo, without the images that were derived from it or come from single coils.

    Args:
        path: What messages call the export.
        frames: All its magnitude frames.
        echo: Which of several echoes, counted from 1.
    """
    if not frames:
        raise InputError(
            f"{path}: it holds no magnitude images that can be read. Give a DICOM folder, a Bruker "
            "scan, or a .nii, .nii.gz, .mat or .npy file."
        )
    with_originals = {frame.series for frame in frames if not frame.is_derived}
    frames = [x for x in frames if not (x.is_derived and x.series in with_originals)]
    if any(frame.coil == COMBINED for frame in frames):
        frames = [frame for frame in frames if not frame.coil.isdigit()]
    echoes = sorted({frame.echo for frame in frames})
    if len({frozenset(x) for x in _echoes_by_series(frames)}) > 1 and echo is None:
        raise several_series(path, frames, "their echoes differ")
    chosen = echoes[echo_index(path, [time_ms for time_ms, _ in echoes], echo)]
    return [frame for frame in frames if frame.echo == chosen]


def _echoes_by_series(frames: list[Frame]) -> list[set[tuple[float, int]]]:
    echoes: dict[tuple[int, str], set[tuple[float, int]]] = {}
    for frame in frames:
        echoes.setdefault((frame.series.number, frame.series.description), set()).add(frame.echo)
    return list(echoes.values())


def several_series(path: Path, frames: list[Frame], reason: str) -> InputError:
    """The error for series that are not the images of one scan, for the given `reason`."""
    series = sorted({frame.series for frame in frames})
    names = [f"{x.number} {x.description}".strip() for x in series]
    listed = "; ".join(names if len(names) < 10 else [*names[:8], "...", names[-1]])
    return InputError(
        f"{path}: it holds several series ({listed}), and {reason}. Put the one to map in a folder "
        "of its own."
    )


def order_keys(frames: list[Frame]) -> list[tuple[float, ...]]:
    """A key for each frame, by which the frames of one slice sort in order of acquisition.

    Within a series, the scanner's counts of temporal positions and acquisitions come before the
    clock, which anonymizing can scramble. Between series only the clock is continuous. Instance
    numbers come last, since Philips gives them in any order.
    """
    is_one_series = len({frame.series.number for frame in frames}) == 1
    keys = []
    for frame, time_s in zip(frames, _times_s(frames)):
        counts = (frame.timing.temporal_position, frame.timing.acquisition)
        leading = (*counts, time_s) if is_one_series else (time_s, frame.series.number, *counts)
        keys.append((*leading, *frame.timing.counters))
    return keys


def _times_s(frames: list[Frame]) -> list[float]:
    """Times that keep rising past midnight; all 0 unless every frame has one."""
    if any(frame.timing.time_s is None for frame in frames):
        return [0.0] * len(frames)
    times_s = np.array([frame.timing.time_s for frame in frames])
    days = [frame.timing.day for frame in frames]
    if None not in days and len(set(days)) > 1:
        return (times_s + _DAY_S * np.array(days)).tolist()
    # The date can be absent, or stay that of the scan's start. The scan then began after the
    # longest gap on the clock.
    clock_s = np.unique(times_s)
    start_s = clock_s[np.diff(clock_s, prepend=clock_s[-1] - _DAY_S).argmax()]
    return ((times_s - start_s) % _DAY_S).tolist()

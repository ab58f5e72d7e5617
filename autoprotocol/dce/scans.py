"""A scan's protocol, completed from the user's settings and the file, and checked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from autoprotocol.dce.protocol import Protocol
from autoprotocol.errors import InputError
from autoprotocol.kspace.raw import MAX_FRAMES, Recorded

_RANGES = {  # the ends, and what a value beyond them usually means
    "tr_s": (1e-4, 0.5, "in seconds"),
    "flip_deg": (0.5, 90, "in degrees"),
    "frame_s": (0.01, 300, "in seconds"),
    "relaxivity": (0.1, 200, "in 1/s for each mM"),
    "hematocrit": (0, 0.9, "as a fraction"),
    "dose": (0, 2, "in mmol/kg"),
}


class Stated(NamedTuple):
    """What the user states of the protocol. It overrides what the file records."""

    flip_deg: float | Sequence[float] | None
    tr_s: float | None
    frame_s: float | None
    relaxivity: float
    hematocrit: float
    dose: float


def protocol_of(
    frames: int, recorded: Recorded, stated: Stated, name: str, option_name: Callable[[str], str]
) -> Protocol:
    """Combine what a file records with what the user states, and check the ranges.

    Args:
        frames: How many frames the scan has. The last flip angle holds for the remaining ones.
        recorded: From the file.
        stated: From the user.
        name: The file's name, for messages.
        option_name: Gives the user's name for a field of `Stated`, for messages.
    """
    if not 2 <= frames <= MAX_FRAMES:
        raise InputError(f"{name}: it has {frames} frames. Give from 2 to {MAX_FRAMES}.")
    time_s = recorded.time_s if stated.frame_s is None else stated.frame_s * np.arange(frames)
    flip_deg = recorded.flip_deg if stated.flip_deg is None else stated.flip_deg
    tr_s = recorded.tr_s if stated.tr_s is None else stated.tr_s
    if flip_deg is None or tr_s is None or time_s is None:
        needed = {"flip_deg": flip_deg, "tr_s": tr_s, "frame_s": time_s}
        missing = ", ".join(option_name(key) for key, x in needed.items() if x is None)
        raise InputError(f"{name}: it does not record its whole protocol. Give {missing}.")
    flips = np.ravel(flip_deg).astype(float)
    time_s = np.ravel(time_s).astype(float)
    if len(time_s) != frames or not 0 < len(flips) <= frames:
        raise InputError(
            f"{name}: it has {frames} frames, but {len(time_s)} times and {len(flips)} flip angles."
        )
    if not (np.diff(time_s) > 0).all():
        raise InputError(f"{name}: its frames' times do not rise. Give {option_name('frame_s')}.")
    resolved = {"flip_deg": flips, "tr_s": tr_s, "frame_s": np.median(np.diff(time_s))}
    for key, values in (stated._asdict() | resolved).items():
        low, high, unit = _RANGES[key]
        for value in np.asarray(values).flat:
            if not low <= value <= high:
                raise InputError(f"{key} is {value:g}. Give it {unit}, from {low:g} to {high:g}.")
    flips = np.pad(flips, (0, frames - len(flips)), "edge")
    return Protocol(time_s, flips, float(tr_s), stated.relaxivity, stated.hematocrit, stated.dose)

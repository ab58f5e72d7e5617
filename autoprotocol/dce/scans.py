"""A user's dynamic scan, from any kind of file, with its protocol completed and checked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autoprotocol.dce.protocol import Protocol
from autoprotocol.dce.raw import MAX_FRAMES, Recorded
from autoprotocol.errors import InputError

_RANGES = {  # the ends, and what a value beyond them usually means
    "tr_s": (1e-4, 0.5, "in seconds"),
    "flip_deg": (0.5, 90, "in degrees"),
    "frame_s": (0.01, 300, "in seconds"),
    "relaxivity": (0.1, 200, "in 1/s for each mM"),
    "hematocrit": (0, 0.9, "as a fraction"),
    "dose": (0, 2, "in mmol/kg"),
}


class Stated(NamedTuple):
    """What the user says of the protocol. It goes before what the file records."""

    flip_deg: float | Sequence[float] | None
    tr_s: float | None
    frame_s: float | None
    relaxivity: float
    hematocrit: float
    dose: float


def protocol_of(frames: int, recorded: Recorded, stated: Stated, name: str) -> Protocol:
    """The last flip angle holds for the remaining frames."""
    if not 2 <= frames <= MAX_FRAMES:
        raise InputError(f"{name}: it has {frames} frames. Give from 2 to {MAX_FRAMES}.")
    time_s = recorded.time_s if stated.frame_s is None else stated.frame_s * np.arange(frames)
    flip_deg = recorded.flip_deg if stated.flip_deg is None else stated.flip_deg
    tr_s = recorded.tr_s if stated.tr_s is None else stated.tr_s
    if flip_deg is None or tr_s is None or time_s is None:
        needed = {"--flip-deg": flip_deg, "--tr-s": tr_s, "--frame-s": time_s}
        missing = ", ".join(option for option, x in needed.items() if x is None)
        raise InputError(f"{name}: it does not record its whole protocol. Give {missing}.")
    flips, time_s = np.ravel(flip_deg).astype(float), np.ravel(time_s).astype(float)
    if len(time_s) != frames or not 0 < len(flips) <= frames:
        raise InputError(
            f"{name}: it has {frames} frames, but {len(time_s)} times and {len(flips)} flip angles."
        )
    if not (np.diff(time_s) > 0).all():
        raise InputError(f"{name}: its frames' times do not rise. Give --frame-s.")
    found = {"flip_deg": flips, "tr_s": tr_s, "frame_s": np.median(np.diff(time_s))}
    for key, values in (stated._asdict() | found).items():
        low, high, unit = _RANGES[key]
        for value in np.ravel(values):
            if not low <= value <= high:
                raise InputError(f"{key} is {value:g}. Give it {unit}, from {low:g} to {high:g}.")
    flips = np.pad(flips, (0, frames - len(flips)), "edge")
    return Protocol(time_s, flips, float(tr_s), stated.relaxivity, stated.hematocrit, stated.dose)

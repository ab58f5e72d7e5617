"""Which of a file's gradients are spoilers.

As in pulseq-cest, a block with gradients on all three axes and nothing else is a spoiler. Imaging
sequences have such blocks too, as prewinders, rephasers, rewinders and crushers. These are told
apart by the gradient moment k = ∫ G dt, which they bring back to zero.
"""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from autoprotocol.formats.pulseq.sections import Block, Sections
from autoprotocol.schedule.recording import LONGEST_EXCITATION_S, Pulse

_US = 1e-6
_BALANCED = 0.02  # of the largest area of a block in question
_REFOCUSING_RAD = (math.radians(115), math.radians(245))


class _Moments(NamedTuple):
    """A block's gradient moments on the three axes, in 1/m."""

    before: np.ndarray
    """Up to the centre of its RF pulse or the start of its ADC."""
    during: np.ndarray
    """While its ADC is open."""
    after: np.ndarray


def spoiler_blocks(sections: Sections, pulses: Mapping[int, Pulse]) -> set[int]:
    """Find the blocks that destroy transverse magnetization.

    Args:
        sections: The file.
        pulses: By the number of each RF event that is not silent. Each start counts from the
            start of its block.

    Returns:
        Indices into `sections.blocks`.
    """
    spoilers = {
        index
        for index, block in enumerate(sections.blocks)
        if all(block.gradients) and block.rf not in pulses and not block.adc
    }
    if not spoilers:
        return spoilers
    moments_of = functools.cache(functools.partial(_moments, sections, pulses))
    is_refocusing = {key: _is_refocusing(pulse) for key, pulse in pulses.items()}

    duration_s = functools.cache(sections.duration_s)

    coherence = _Coherence(0.0)
    now_s = 0.0
    for index, block in enumerate(sections.blocks):
        now_s += duration_s(block)
        if not (block.rf in pulses or block.adc or any(block.gradients)):
            continue
        before, during, after = moments_of(block._replace(duration=0))
        coherence.moment = coherence.moment + before
        if index in spoilers:
            coherence.dephasers[index] = float(np.abs(before).max())
        elif block.rf in pulses:
            centre_s = now_s - duration_s(block) + pulses[block.rf].centre_s
            if coherence.dephasers and coherence.is_echo(centre_s):
                spoilers -= coherence.take_dephasers()
            if is_refocusing[block.rf] and not coherence.is_spent:
                coherence.refocus(index, centre_s)
            else:
                coherence = _Coherence(centre_s)
        elif block.adc:
            if coherence.dephasers and sections.adc[block.adc]["samples"] > 1:
                spoilers -= coherence.encoders(during)
            coherence.is_spent = not coherence.refocusings_s
        coherence.moment = coherence.moment + during + after
    return spoilers


class _Coherence:
    """The transverse magnetization that one pulse made, followed through refocusing pulses."""

    def __init__(self, start_s: float) -> None:
        self.start_s = start_s
        self.moment = np.zeros(3)
        self.dephasers: dict[int, float] = {}
        """The three-axis blocks that no echo has explained yet, with their largest areas."""
        self.refocusings_s: list[float] = []
        self.last_refocusing = -1
        self.is_spent = False
        """It was read without refocusing, so the next large pulse inverts or saturates."""

    def refocus(self, index: int, time_s: float) -> None:
        self.moment = -self.moment
        self.refocusings_s.append(time_s)
        self.last_refocusing = index

    def is_echo(self, time_s: float) -> bool:
        """Whether a pulse at this time meets it in phase, as in a balanced or a T2-prepared scan.

        Equal spoilers between the pulses of a saturation train also cancel in pairs, so only one
        refocusing pulse is followed.
        """
        match self.refocusings_s:
            case []:
                is_timed = True
            case [middle_s]:
                is_timed = math.isclose(middle_s - self.start_s, time_s - middle_s, rel_tol=0.1)
            case _:
                is_timed = False
        return is_timed and bool(self.crosses(0).all())

    def encoders(self, readout: np.ndarray) -> set[int]:
        """The dephasers that lead to an ADC during which the moment changes by `readout`."""
        crosses = self.crosses(readout)
        if not readout.any():
            return self.take_dephasers() if crosses.all() else set()
        # Other axes may hold phase encoding, and what follows the last pulse is a prewinder.
        return self.take_dephasers(after=-1 if crosses.any() else self.last_refocusing)

    def crosses(self, further: np.ndarray | float) -> np.ndarray:
        """For each axis, whether the moment reaches zero while it changes by this much."""
        tolerance = _BALANCED * max(self.dephasers.values())
        return np.abs(self.moment + further / 2) <= np.abs(further) / 2 + tolerance

    def take_dephasers(self, after: int = -1) -> set[int]:
        """Those that follow this block. Earlier ones stay spoilers for good."""
        taken = {index for index in self.dephasers if index > after}
        self.dephasers.clear()
        return taken


def _is_refocusing(pulse: Pulse) -> bool:
    least, most = _REFOCUSING_RAD
    return pulse.duration_s <= LONGEST_EXCITATION_S and least < abs(pulse.area_rad) < most


def _moments(sections: Sections, pulses: Mapping[int, Pulse], block: Block) -> _Moments:
    start_s = end_s = math.inf
    if block.rf in pulses:
        start_s = end_s = pulses[block.rf].centre_s
    elif block.adc:
        adc = sections.adc[block.adc]
        start_s = adc["delay"] * _US
        end_s = start_s + adc["samples"] * adc["dwell"] * 1e-9
    areas = np.zeros((3, 3))
    for axis, key in enumerate(block.gradients):
        if key:
            times_s, hz_m = _corners(sections, key)
            reached = [_area(times_s, hz_m, until_s) for until_s in (start_s, end_s, math.inf)]
            areas[:, axis] = np.diff(reached, prepend=0)
    return _Moments(*areas)


def _corners(sections: Sections, key: int) -> tuple[np.ndarray, np.ndarray]:
    """A gradient as straight lines: times from the block's start in s, and amplitudes in Hz/m."""
    if event := sections.trapezoids.get(key):
        times_us = np.cumsum([event[name] for name in ("delay", "rise", "flat", "fall")])
        return times_us * _US, event["amplitude"] * np.array([0, 1, 1, 0])
    event = sections.gradients[key]
    hz_m = event["amplitude"] * sections.shape(event["shape"], will_expand=True).samples()
    time_key = event.get("time", 0)
    if time_key > 0:
        ticks = sections.shape(time_key, will_expand=True).samples()
    else:  # on the raster, or with a time shape of -1 at twice its rate
        step = 0.5 if time_key else 1.0
        centres = 0.5 + step * np.arange(len(hz_m))
        ticks = np.concatenate([[0], centres, [centres[-1] + 0.5]])
        hz_m = np.pad(hz_m, 1, mode="edge")
    return event["delay"] * _US + ticks * sections.number("GradientRasterTime", 10 * _US), hz_m


def _area(times_s: np.ndarray, hz_m: np.ndarray, until_s: float) -> float:
    clipped_s = np.minimum(times_s, until_s)
    reached = np.where(times_s <= until_s, hz_m, np.interp(clipped_s, times_s, hz_m))
    return float(np.trapezoid(reached, clipped_s))

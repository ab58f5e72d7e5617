"""A Pulseq file's shapes, as waveforms. A constant stretch is never expanded into samples."""

from typing import NamedTuple

import numpy as np

from autoprotocol.schedule.shapes import BLOCK, Shape

MAX_SAMPLES = 5_000_000
"""Of one shape, not counting constant stretches."""
_RAMP_SEGMENTS = 200


class Runs(NamedTuple):
    """A value, and the index of the sample after its last."""

    values: np.ndarray
    ends: np.ndarray

    def samples(self) -> np.ndarray:
        if self.ends[-1] > MAX_SAMPLES:
            raise ValueError(f"a shape has more than {MAX_SAMPLES:,} samples")
        return np.repeat(self.values, np.diff(self.ends, prepend=0))


class Waveform(NamedTuple):
    """A pulse's envelope, without the silence at its ends."""

    shape: Shape
    scale: complex
    """The file's samples, whose peak is 1, are this times the shape's."""
    start_s: float
    duration_s: float


def decode(numbers: list[float], samples: int, always_packed: bool) -> Runs:
    """Packed shapes hold differences; two equal ones are followed by how many more there are."""
    if len(numbers) == samples and not always_packed:
        return Runs(np.array(numbers), np.arange(1, samples + 1))
    steps = []
    counts = []
    index = 0
    while index < len(numbers):
        repeated = numbers[index + 1 : index + 2] == [numbers[index]] and index + 2 < len(numbers)
        steps.append(numbers[index])
        counts.append(2 + int(numbers[index + 2]) if repeated else 1)
        index += 3 if repeated else 1
    if sum(counts) != samples:
        raise ValueError(f"a shape holds {sum(counts)} samples, and declares {samples}")
    flat = np.equal(steps, 0)
    runs = np.where(flat, 1, counts)
    if runs.sum() > MAX_SAMPLES:
        raise ValueError(f"a shape has more than {MAX_SAMPLES:,} samples")
    lengths = np.repeat(np.where(flat, counts, 1), runs)
    return Runs(np.cumsum(np.repeat(steps, runs)), np.cumsum(lengths))


def waveform(magnitude: Runs, phase: Runs, time: Runs | None, raster_s: float) -> Waveform | None:
    """Join an RF event's shapes. Returns None if the pulse is silent.

    A shape's phase counts against the phase offset and the frequency offset, as in pulseq-cest and
    BMCTool: one that rises with time lowers the frequency.
    """
    if magnitude.ends[-1] != phase.ends[-1]:
        raise ValueError("a pulse's magnitude and phase differ in length")
    if time is None:
        edges = np.union1d(np.append(magnitude.ends, 0), phase.ends).astype(float)
        size = magnitude.values[np.searchsorted(magnitude.ends, edges[1:])]
        turns = phase.values[np.searchsorted(phase.ends, edges[1:])]
        values = size * np.exp(-2j * np.pi * turns)
    else:
        samples = magnitude.samples() * np.exp(-2j * np.pi * phase.samples())
        values, edges = _timed(samples, time.samples())
    values = np.where(np.abs(values) < 1e-6, 0, values)  # what summing differences leaves of a zero
    changes = np.flatnonzero(np.append(True, np.abs(np.diff(values)) > 1e-12))
    values = values[changes]
    edges_s = np.append(edges[changes], edges[-1]) * raster_s
    on = np.flatnonzero(values * np.diff(edges_s))
    if not on.size:
        return None
    values = values[on[0] : on[-1] + 1]
    durations_s = np.diff(edges_s[on[0] : on[-1] + 2])
    duration_s = round(float(durations_s.sum()), 12)
    if len(values) == 1:
        return Waveform(BLOCK, complex(values[0]), float(edges_s[on[0]]), duration_s)
    rms = float(np.sqrt(np.abs(values) ** 2 @ durations_s / durations_s.sum()))
    return Waveform(Shape(values / rms, durations_s), rms, float(edges_s[on[0]]), duration_s)


def _timed(samples: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times that start at 0 are the corners of straight lines; others are the centres of steps."""
    if len(times) != len(samples) or np.any(np.diff(times, prepend=0) < 0):
        raise ValueError("a pulse's times do not fit its samples")
    if times[0] == 0:
        edges = np.union1d(times, np.linspace(0, times[-1], _RAMP_SEGMENTS + 1))
        return np.interp((edges[1:] + edges[:-1]) / 2, times, samples), edges
    inner = (times[1:] + times[:-1]) / 2
    first = max(2 * times[0] - inner[0], 0) if inner.size else 0
    edges = np.append(first, inner)
    return samples, np.append(edges, 2 * times[-1] - edges[-1])

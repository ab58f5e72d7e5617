"""Pulseq 1.3.1, which the C++ simulators and older interpreters read and pypulseq cannot write."""

import functools
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pypulseq

from autoprotocol.formats.pulseq.rf import offsets, without_offsets

_FROM_1_4 = ("RasterTime", "DurationRaster")
_SECTIONS = ("RF", "TRAP", "ADC", "DELAYS", "EXTENSIONS", "LABELSET", "SHAPES")
_LEVELS = 10**7  # shapes are written as differences, which must add up without drift


def write_131(path: Path, sequence: pypulseq.Sequence) -> None:
    """For RF of equal steps, trapezoids, ADCs and labels. Equal events are written once."""
    libraries: dict[str, dict[str, int]] = {section: {} for section in _SECTIONS}

    def register(section: str, text: str) -> int:
        return libraries[section].setdefault(text, len(libraries[section]) + 1)

    @functools.cache
    def shape(levels: bytes, on_us: int, off_us: int) -> int:
        return register("SHAPES", _packed(np.frombuffer(levels, np.int64), on_us, off_us))

    def waveform(rf: SimpleNamespace, block_us: int) -> str:
        # Zeros fill the block to its end: that is how this version carries the ringdown.
        on = _us(rf.t[0] + rf.t[-1])
        delay = _us(rf.delay)
        hz = np.abs(rf.signal).max()
        signal = rf.signal[:1] if rf.t[0] == 0 else rf.signal  # a block is given by its corners
        magnitude, phase = (
            shape(np.round(x * _LEVELS).astype(np.int64).tobytes(), on, block_us - delay - on)
            for x in (np.abs(signal) / hz, np.angle(signal) / (2 * np.pi) % 1)
        )
        return f"{hz:.6g} {magnitude} {phase} {delay}"

    def trapezoid(gradient: SimpleNamespace | None) -> int:
        if gradient is None:
            return 0
        times = (gradient.rise_time, gradient.flat_time, gradient.fall_time, gradient.delay)
        return register("TRAP", f"{gradient.amplitude:.6g} " + " ".join(str(_us(t)) for t in times))

    def readout(adc: SimpleNamespace) -> int:
        times = f"{round(adc.dwell * 1e9)} {_us(adc.delay)}"
        return register("ADC", f"{round(adc.num_samples)} {times} 0 {adc.phase_offset:.6g}")

    def extensions(labels: dict[int, SimpleNamespace]) -> int:
        """A list, in which each names the next."""
        after = 0
        for label in labels.values():
            number = register("LABELSET", f"{label.value} {label.label}")
            after = register("EXTENSIONS", f"1 {number} {after}")
        return after

    def columns(block: SimpleNamespace) -> tuple[int, str, list[int]]:
        """The delay, the pulse without its offsets, and the other events."""
        block_us = _us(block.block_duration)
        played = (block.gx, block.gy, block.gz)
        # A block lasts as long as its longest event.
        filled = block.rf or _us(pypulseq.calc_duration(*filter(None, played))) == block_us
        return (
            0 if filled else register("DELAYS", str(block_us)),
            waveform(block.rf, block_us) if block.rf else "",
            [
                *map(trapezoid, played),
                readout(block.adc) if block.adc else 0,
                extensions(block.label or {}),
            ],
        )

    lines = ["# Pulseq sequence file", "", "[VERSION]", "major 1", "minor 3", "revision 1", ""]
    lines.append("[DEFINITIONS]")
    for key, value in sequence.definitions.items():
        if not key.endswith(_FROM_1_4):
            words = [value] if isinstance(value, str) else [f"{x:.9g}" for x in np.ravel(value)]
            lines.append(" ".join([key, *words]))
    lines += ["", "[BLOCKS]"]
    decoded: dict[tuple[float, ...], tuple[int, str, list[int]]] = {}
    for index in sequence.block_events:
        if (kind := without_offsets(sequence, index)) not in decoded:
            decoded[kind] = columns(sequence.get_block(index))
        delay, pulse, others = decoded[kind]
        rf = 0
        if pulse:
            frequency_hz, phase_rad = offsets(sequence, index)
            rf = register("RF", f"{pulse} {frequency_hz:.6g} {phase_rad:.6g}")
        lines.append(" ".join(map(str, (index, delay, rf, *others))))
    for section, library in libraries.items():
        template = "\nshape_id {1}\n{0}" if section == "SHAPES" else "{1} {0}"
        heading = "extension LABELSET 1" if section == "LABELSET" else f"[{section}]"
        if library:
            lines += ["", heading, *(template.format(*entry) for entry in library.items())]
    path.write_text("\n".join(lines) + "\n\n", encoding="ascii")


def _us(time_s: float) -> int:
    return round(time_s * 1e6)


def _packed(levels: np.ndarray, on_us: int, off_us: int) -> str:
    """Steps on the 1 µs raster, then zeros: as differences, with repeated ones counted."""
    lengths = [on_us // len(levels)] * len(levels) + [off_us]
    jumps = np.diff(levels, prepend=0, append=0).tolist()
    runs = [
        run for jump, n in zip(jumps, lengths) if n for run in ((jump, 1), (0, n - 1)) if run[1]
    ]
    numbers: list[float] = []
    for jump, group in itertools.groupby(runs, key=lambda run: run[0]):
        step = jump / _LEVELS
        count = sum(n for _, n in group)
        numbers += [step, step, count - 2] if count > 1 else [step]
    return "\n".join([f"num_samples {on_us + off_us}", *(f"{x:.9g}" for x in numbers)])

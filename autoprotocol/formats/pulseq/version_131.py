"""Pulseq 1.3.1, which the C++ simulators and older interpreters read and pypulseq cannot write."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pypulseq

_FROM_1_4 = ("RasterTime", "DurationRaster")


def write_131(path: Path, sequence: pypulseq.Sequence) -> None:
    """For block pulses, trapezoids and ADCs. Equal events are written once."""
    libraries: dict[str, dict[str, int]] = {
        k: {} for k in ("RF", "TRAP", "ADC", "DELAYS", "SHAPES")
    }

    def register(section: str, text: str) -> int:
        return libraries[section].setdefault(text, len(libraries[section]) + 1)

    def pulse(rf: SimpleNamespace, block_us: int) -> int:
        # Zeros fill the block to its end: that is how this version carries the ringdown.
        on, delay = _us(rf.shape_dur), _us(rf.delay)
        off = block_us - delay - on
        magnitude = register("SHAPES", _packed([(1, 1), (0, on - 1), (-1, 1), (0, off - 1)]))
        phase = register("SHAPES", _packed([(0, on + off)]))
        hz = abs(rf.signal[0])
        return register("RF", f"{hz:.6g} {magnitude} {phase} {delay} {rf.freq_offset:.6g} 0")

    def trapezoid(gradient: SimpleNamespace | None) -> int:
        if gradient is None:
            return 0
        times = (gradient.rise_time, gradient.flat_time, gradient.fall_time, gradient.delay)
        return register("TRAP", f"{gradient.amplitude:.6g} " + " ".join(str(_us(t)) for t in times))

    lines = ["# Pulseq sequence file", "", "[VERSION]", "major 1", "minor 3", "revision 1", ""]
    lines.append("[DEFINITIONS]")
    for key, value in sequence.definitions.items():
        if not key.endswith(_FROM_1_4):
            words = [value] if isinstance(value, str) else [f"{x:.9g}" for x in np.ravel(value)]
            lines.append(" ".join([key, *words]))
    lines += ["", "[BLOCKS]"]
    for index in sequence.block_events:
        block = sequence.get_block(index)
        block_us, adc = _us(block.block_duration), block.adc
        gradients = [trapezoid(gradient) for gradient in (block.gx, block.gy, block.gz)]
        rf = pulse(block.rf, block_us) if block.rf else 0
        delay = 0 if rf or any(gradients) else register("DELAYS", str(block_us))
        readout = adc and f"{adc.num_samples} {round(adc.dwell * 1e9)} {_us(adc.delay)} 0 0"
        row = (index, delay, rf, *gradients, register("ADC", readout) if readout else 0, 0)
        lines.append(" ".join(map(str, row)))
    for section, library in libraries.items():
        template = "\nshape_id {1}\n{0}" if section == "SHAPES" else "{1} {0}"
        lines += ["", f"[{section}]", *(template.format(*entry) for entry in library.items())]
    path.write_text("\n".join(lines) + "\n\n", encoding="ascii")


def _us(time_s: float) -> int:
    return round(time_s * 1e6)


def _packed(differences: list[tuple[int, int]]) -> str:
    """A shape, from the differences between its samples and how often each is repeated."""
    numbers = [x for step, n in differences for x in ([step, step, n - 2] if n > 1 else [step] * n)]
    return "\n".join([f"num_samples {sum(n for _, n in differences)}", *map(str, numbers)])

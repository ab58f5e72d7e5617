"""RF events whose shapes every interpreter plays at their full length."""

import copy
import itertools
from types import SimpleNamespace

import numpy as np
import pypulseq
from jaxtyping import Complex

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.pulseq.shapes import MAX_SAMPLES
from autoprotocol.schedule.shapes import Shape

_FEWEST_STEPS = 5
"""A shorter time shape is stored unpacked. Pulseq's C++ reader then takes the steps' centres for
their ends, and cuts the pulse short."""
_LAST_DIGIT = 1e-9  # of a shape in a file
_FAINTEST_END = 5e-6  # of the peak


def steps_on_raster(shape: Shape, ticks: int) -> Complex[np.ndarray, " step"]:
    """Resample a shape to steps of equal length, each a whole number of ticks of the RF raster.

    A tick that holds the edge between two steps gets their mean, which keeps the pulse's area.

    Args:
        shape: Its steps may have any lengths.
        ticks: The pulse's length.

    Raises:
        InputError: If that takes more samples than a file is read with.
    """
    edges = shape.shares.cumsum() * ticks
    is_on_raster = np.abs(edges - edges.round()).max() < 1e-3
    lengths = np.diff(edges.round().astype(int), prepend=0)
    ticks_per_step = int(np.gcd.reduce(lengths)) if is_on_raster else 1
    if ticks // ticks_per_step > MAX_SAMPLES:
        raise InputError(
            f"a pulse's shape needs {ticks // ticks_per_step:,} samples, but the limit is "
            f"{MAX_SAMPLES:,}. Give it equal steps, each a multiple of scanner.rf_raster_s."
        )
    if is_on_raster:
        values = np.repeat(shape.values, lengths // ticks_per_step)
    else:
        values = shape.resampled(ticks)
    # Simulators drop zeros at a pulse's ends, and with them the phase that its offset runs up.
    floor = _FAINTEST_END * shape.peak
    values[[0, -1]] = np.where(np.abs(values[[0, -1]]) < floor, floor, values[[0, -1]])
    fewest = min(-(-_FEWEST_STEPS // len(values)), ticks_per_step)
    return np.repeat(values, next(n for n in itertools.count(fewest) if ticks_per_step % n == 0))


class RfEvents:
    """Makes the RF events of one sequence. Each distinct waveform is compressed only once.

    Block pulses of each length get amplitude and phase shapes of their own. A Siemens interpreter
    has played all block pulses that share those shapes at one length. Pulseq's tools merge equal
    shapes when they read or write a file, so these differ in their ninth digit.
    """

    def __init__(self, sequence: pypulseq.Sequence) -> None:
        self._sequence = sequence
        self._block_shapes: dict[int, list[int]] = {}
        self._shaped: dict[tuple[Shape, float, float], SimpleNamespace] = {}

    def make(
        self, shape: Shape, amplitude_rad_s: float, duration_s: float, **fields: float | str
    ) -> SimpleNamespace:
        """Make an event that is about to be added to the sequence.

        A shape's phase is negated, as pulseq-cest and BMCTool do again when they read it.

        Args:
            shape: Of a shape of one step, only the magnitude counts.
            amplitude_rad_s: The RMS, which is positive.
            duration_s: On the RF raster.
            fields: pypulseq's `delay`, `freq_offset`, `phase_offset` and `use`.
        """
        system = self._sequence.system
        ticks = round(duration_s / system.rf_raster_time)
        if len(shape) == 1:
            flip_rad = amplitude_rad_s * shape.peak * duration_s
            rf = pypulseq.make_block_pulse(flip_rad, duration=duration_s, system=system, **fields)
            rf.shape_IDs = self._block_shape_ids(ticks)
            return rf
        key = (shape, amplitude_rad_s, duration_s)
        if key not in self._shaped:
            values = steps_on_raster(shape, ticks)
            rf = self._shaped[key] = pypulseq.make_arbitrary_rf(
                units.rad_s_to_hz(amplitude_rad_s) * values.conj(),
                1,
                dwell=duration_s / len(values),
                no_signal_scaling=True,
                center=duration_s / 2,
                system=system,
                **fields,
            )
            _, rf.shape_IDs = self._sequence.register_rf_event(rf)
            # With its shapes registered, only the peak of the samples is read again.
            rf.signal = np.abs(rf.signal).max(keepdims=True)
            rf.t = rf.t[-1:]
        rf = copy.copy(self._shaped[key])
        vars(rf).update(fields)
        return rf

    def _block_shape_ids(self, ticks: int) -> list[int]:
        if ticks not in self._block_shapes:
            mark = len(self._block_shapes) * _LAST_DIGIT
            self._block_shapes[ticks] = [
                self._sequence.shape_library.find_or_insert(np.array([2.0, *corners]))[0]
                for corners in ((1 - mark, 1 - mark), (mark, mark), (0, ticks))
            ]
        return self._block_shapes[ticks]


def without_offsets(sequence: pypulseq.Sequence, index: int) -> tuple[float, ...]:
    """A key that is equal for blocks that differ at most in their pulse's frequency and phase."""
    _, rf, *others = sequence.block_events[index]
    amplitude_shapes_and_times = sequence.rf_library.data[rf][:6] if rf else ()
    return (sequence.block_durations[index], *others, *amplitude_shapes_and_times)


def offsets(sequence: pypulseq.Sequence, index: int) -> tuple[float, float]:
    """The frequency in Hz and the phase in rad of a block's pulse, without decoding its shapes."""
    frequency_hz, phase_rad = sequence.rf_library.data[sequence.block_events[index][1]][8:10]
    return frequency_hz, phase_rad

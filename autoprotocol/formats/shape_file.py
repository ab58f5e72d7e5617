"""A pulse's shape as text: one sample on each line, evenly spaced in time."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from autoprotocol.errors import InputError
from autoprotocol.formats.columns import TableFile
from autoprotocol.formats.headings import Column
from autoprotocol.schedule.shapes import MAX_SAMPLES, Samples, averaged

_MAX_BYTES = 5_000_000
_AMPLITUDE = Column(
    "amplitude",
    "amplitudes?|ampl?|magnitudes?|mag|b1",
    dict.fromkeys(("a.u.", "%", "µT", "mT", "nT", "T", "Hz", "kHz", "rad/s", "V"), 1),
    is_unitless=True,
)
_PHASE = Column("phase", "phases?", {"deg": 180 / np.pi, "rad": 1}, is_optional=True)
_REMEDY = "Give one amplitude on each line, or the columns amplitude and phase_deg or phase_rad."


def read_shape(path: Path) -> Samples:
    """Read a pulse's samples, scaled to a peak of 1 and averaged down to `MAX_SAMPLES`."""
    file = TableFile(path, (_AMPLITUDE, _PHASE), _REMEDY, max_bytes=_MAX_BYTES)
    first = file.layout.body[0]
    has_phase = file.layout.width == len(file.named) == 2
    if len(first.cells) > 1 and not has_phase:
        raise file.error(
            first.line,
            f"{len(first.cells)} columns, and no heading says that they are amplitude and phase. "
            f"Write decimals with a point. {_REMEDY}",
        )
    table = file.read((_AMPLITUDE, _PHASE) if has_phase else (_AMPLITUDE,))
    if has_phase and _PHASE.name not in table.units:
        raise file.error(first.line, f"the phase has no unit. {_REMEDY}")
    amplitudes = table.values[_AMPLITUDE.name]
    values = amplitudes * np.exp(1j * table.values.get(_PHASE.name, 0))
    if not values.any():
        raise InputError(f"{path}: the amplitudes are all 0. Check the file.")
    if not has_phase and amplitudes[0] == len(values) - 1 > 2 * abs(values[1:3]).max(initial=1):
        raise file.error(first.line, "this looks like a count. Remove the line.")
    values = averaged(
        values / abs(values).max(), np.ones(len(values)), min(len(values), MAX_SAMPLES)
    )
    if np.abs(values.imag).max() < 1e-6:
        return Samples(_digits(values.real), (0.0,) * len(values))
    return Samples(_digits(np.abs(values)), _digits(np.angle(values, deg=True)))


def _digits(values: Float[np.ndarray, " sample"]) -> tuple[float, ...]:
    return tuple((values.round(7) + 0.0).tolist())

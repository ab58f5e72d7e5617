"""A measured arterial input function: the plasma concentration of contrast agent against time."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

from autoprotocol.errors import InputError
from autoprotocol.formats.columns import TableFile
from autoprotocol.formats.headings import Column
from autoprotocol.formats.unit_names import normalized

_PLASMA_NAMES = "plasma|c ?p"
_BLOOD_NAMES = "(?:whole[ -])?blood|c ?b"
_TIME = Column("time", "times?|t", {"s": 1, "ms": 1e3, "min": 1 / 60, "h": 1 / 3600})
_PLASMA = Column(
    "concentration",
    f"{_PLASMA_NAMES}|{_BLOOD_NAMES}|concentrations?|conc|aif|arterial|artery|input|gd|c ?a|c",
    {"mM": 1, "µM": 1e3, "M": 1e-3},
    preferred=rf"\b(?:{_PLASMA_NAMES})\b",
)
_REMEDY = "Give rising times in seconds, and the plasma's mM at each."
_SHORTEST_DURATION_S = 20
_LIKELY_PEAK_MM = (0.03, 100)


def read_input_function(path: Path) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " row"]]:
    """Read a table with a column of times and a column of plasma concentrations.

    They are in s and mM unless the table states other units.

    Returns:
        The rising times in s, and the plasma concentration in mM at each.
    """
    file = TableFile(path, (_PLASMA, _TIME), _REMEDY)
    _check_plasma(file)
    table = file.read((_TIME, _PLASMA))
    time_s = table.values[_TIME.name]
    plasma_mm = table.values[_PLASMA.name]
    for row in np.flatnonzero(np.diff(time_s) <= 0)[:1]:
        raise file.error(
            table.lines[row + 1], f"{time_s[row + 1]:g} s follows {time_s[row]:g} s. {_REMEDY}"
        )
    if len(time_s) < 3 or np.ptp(time_s) < _SHORTEST_DURATION_S:
        raise InputError(
            f"{path}: {len(time_s)} rows span {np.ptp(time_s):g} s, but at least 3 rows and "
            f"{_SHORTEST_DURATION_S} s are needed. {_REMEDY} For minutes, head them `time (min)`."
        )
    peak_mm = plasma_mm.max()
    if peak_mm <= 0:
        raise InputError(f"{path}: no concentration is above 0. {_REMEDY}")
    lowest, highest = _LIKELY_PEAK_MM
    if _PLASMA.name not in table.units and not lowest <= peak_mm <= highest:
        raise InputError(
            f"{path}: the peak is {peak_mm:g}, which does not look like mM ({lowest:g} to "
            f"{highest:g}). State the unit in a heading: `plasma (mM)`, `(µM)` or `(M)`."
        )
    return time_s, plasma_mm


def _check_plasma(file: TableFile) -> None:
    """Refuse whole blood, whose concentration is lower by the hematocrit."""
    heading, _, notes = file.layout
    labels = [(row.line, row.text, "whole[ -]blood|blood conc\\w*") for row in notes]
    if heading and _PLASMA.name in file.named:
        labels.insert(0, (heading.line, heading.cells[file.named[_PLASMA.name]], _BLOOD_NAMES))
    for line, text, blood in labels:
        if re.search(_PLASMA.preferred, normalized(text)):
            return
        if re.search(rf"\b(?:{blood})\b", normalized(text)):
            raise file.error(
                line,
                "the concentration is of whole blood, but that of plasma is needed. Divide it by "
                "1 − hematocrit, and head the column `plasma (mM)`.",
            )

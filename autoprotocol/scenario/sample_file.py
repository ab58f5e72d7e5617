"""A user's table of tissues: one in each row, with parameter names as headings."""

import re
import reprlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from autoprotocol.formats.columns import TableFile
from autoprotocol.formats.headings import Column
from autoprotocol.formats.numerals import is_quantity
from autoprotocol.formats.unit_names import normalized
from autoprotocol.forward.model import unit_of
from autoprotocol.forward.parameters import limits_of
from autoprotocol.scenario.source import nearest

_MAX_BYTES = 5_000_000
_MAX_LINES = 200_000
_REMEDY = "Give one tissue in each row, under headings such as water.t1_s and amide.k_hz."
_UNITS: dict[str, dict[str, float]] = {
    "s": {"s": 1, "ms": 1e3, "µs": 1e6},
    "1/s": {"1/s": 1, "Hz": 1, "kHz": 1e-3, "1/ms": 1e-3},
    "mM": {"mM": 1, "M": 1e-3, "µM": 1e3},
    "ppm": {"ppm": 1},
}
_FRACTION = {"a.u.": 1, "%": 100}
_LABEL = re.compile(
    r"[#\W]*|(?:unnamed|id|index|no|nr|number|row|name|label|subject|patient|animal|sample|tube"
    r"|voxel|slice|region|roi|tissue|class|date|notes?|comments?)(?:\W*(?:id|no|nr|number|\d+))?\W*"
)


def read_samples(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Read a table of tissues. Columns of text, and labels such as `subject`, are left out.

    Args:
        path: The file.
        names: The parameters and variables that a heading may name.

    Returns:
        Each column by name, of shape (row,), in the unit that the name ends in.
    """
    columns = _columns(names)
    file = TableFile(path, columns, _REMEDY, max_bytes=_MAX_BYTES, max_lines=_MAX_LINES)
    _check_headings(file, names)
    present = sorted((x for x in columns if x.name in file.named), key=lambda x: file.named[x.name])
    table = file.read(present)
    for name, values in table.values.items():
        low, high = limits_of(name)
        for row in np.flatnonzero(~((values >= low) & (values <= high)))[:1]:
            limit = f"at least {low:g}" if values[row] < low else f"at most {high:g}"
            raise file.error(
                table.lines[row],
                f"{name} is {values[row]:g}, but must be {limit}. Check the value, or state its "
                "unit in the heading, as in water.t1 (ms).",
            )
    return dict(sorted(table.values.items()))  # so that the order of the columns changes no draw


def _columns(names: Sequence[str]) -> list[Column]:
    """A heading is a name, in any case, whose unit may be another: `Water T1 (ms)`."""
    stems = {name: normalized(name.rpartition("_")[0] if unit_of(name) else name) for name in names}
    counts = Counter(stems.values())
    stems = {name: stem if counts[stem] == 1 else normalized(name) for name, stem in stems.items()}
    columns = []
    for name in sorted(names, key=lambda name: -len(stems[name])):
        words = (re.escape(word) for word in re.split(r"[. ]+", stems[name]))
        is_fraction = name.endswith((".f", ".b1_scale"))
        units = _UNITS.get(unit_of(name), _FRACTION if is_fraction else {})
        columns.append(Column(name, "[. ]*".join(words), units, is_optional=True))
    return columns


def _check_headings(file: TableFile, names: Sequence[str]) -> None:
    """Refuse a column of numbers that is not read, since its name may be misspelt."""
    heading = file.layout.heading
    if heading is None:
        raise file.error(file.layout.body[0].line, f"the table has no headings. {_REMEDY}")
    for position, text in enumerate(heading.cells):
        if position in file.named.values() or _LABEL.fullmatch(normalized(text)):
            continue
        cells = (cell for row in file.layout.body for cell in row.cells[position : position + 1])
        if any(map(is_quantity, cells)):
            raise file.error(
                heading.line,
                f"the heading {reprlib.repr(text)} names no parameter, and no variable that the "
                f"scenario uses. Remove the column, or did you mean {nearest(text[:100], names)}?",
            )
    if not file.named:
        raise file.error(heading.line, f"no heading names a parameter. {_REMEDY}")

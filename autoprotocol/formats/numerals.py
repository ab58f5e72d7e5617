"""Numbers as people write them: with either decimal mark, thousands separators and a unit."""

import itertools
import re
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.formats.unit_names import unit_symbol

_SPACERS = " '’\xa0\u2009\u202f"
_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_WITH_UNIT = re.compile(rf"([-+]?[.,]?\d(?:[\d.,]|[{_SPACERS}]\d)*(?:[eE][-+]?\d+)?)\s*(.*)")
_NOTATIONS = {
    decimal: re.compile(
        rf"[-+]?(?:(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
        rf"|[1-9]\d{{0,2}}([{thousands}{_SPACERS}])\d{{3}}(?:\1\d{{3}})*(?:[{decimal}]\d*)?)"
    )
    for decimal, thousands in (".,", ",.")
}
_TO_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACERS),
    ",": str.maketrans(",", ".", "." + _SPACERS),
}
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class CellError(ValueError):
    """A cell that cannot be read, by its index in the column and the column's index."""

    def __init__(self, row: int, column: int, message: str) -> None:
        super().__init__(message)
        self.row = row
        self.column = column


class Numbers(NamedTuple):
    """One column's cells, parsed."""

    values: Float[np.ndarray, " row"]
    units: list[str]
    """The text that follows each number, or an empty list if all are bare."""


def is_number(text: str) -> bool:
    """Whether this is a plain number, with a decimal point and no separators."""
    return bool(_PLAIN.fullmatch(text))


def is_quantity(text: str) -> bool:
    """Whether this is a number in any notation, bare or with a known unit."""
    if is_number(text):
        return True
    digits, unit = _digits_and_unit(text)
    return bool(_decimal_marks(digits) and (not unit or unit_symbol(unit)))


def parse_columns(columns: Sequence[Sequence[str]], delimiter: str) -> list[Numbers]:
    """Read a table's cells, column by column.

    `1,200` and `1.200` take the decimal mark that the table's other numbers prove.

    Args:
        columns: The cells of each column.
        delimiter: What separates cells in the file.

    Raises:
        CellError: For a cell that is no number, or that could be either of two.
    """
    split = [_split_column(cells, index) for index, cells in enumerate(columns)]
    table = [digits for digits, _ in split]
    proven = [
        mark
        for mark, other in (".,", ",.")
        if not all(map(_NOTATIONS[other].fullmatch, itertools.chain(*table)))
    ]
    parsed = []
    for index, (digits, units) in enumerate(split):
        if len(proven) == 1:
            plain = "\n".join(digits).translate(_TO_PLAIN[proven[0]]).split("\n")
        else:
            is_point_doubtful = bool(proven) or _may_group_by_points(digits, table, delimiter)
            for row, text in enumerate(digits):
                if _EITHER_MARK.fullmatch(text) and ("," in text or is_point_doubtful):
                    raise CellError(row, index, _either_number(text))
            plain = [text.translate(_TO_PLAIN[_decimal_marks(text)[0]]) for text in digits]
        values = np.array(plain, float)
        for overflow in np.flatnonzero(~(np.abs(values) < 1e100))[:1].tolist():
            shown = reprlib.repr(digits[overflow])
            raise CellError(overflow, index, f"{shown} is too large. Check the value.")
        parsed.append(Numbers(values, units))
    return parsed


def _may_group_by_points(
    column: Sequence[str], table: Sequence[Sequence[str]], delimiter: str
) -> bool:
    """Whether `1.200` could be 1200 in this column of a table whose numbers prove no decimal mark.

    Spreadsheets that write it so put semicolons or tabs between cells. Tabs are common anywhere, so
    they raise doubt only where whole numbers stop just short of needing a separator.
    """
    if delimiter != "\t":
        return delimiter == ";"
    in_table = {len(x.lstrip("+-")) for cells in table for x in cells if x.lstrip("+-").isdigit()}
    in_column = {len(x.lstrip("+-")) for x in column if x.lstrip("+-").isdigit()}
    return 0 < max(in_table, default=0) <= 3 or max(in_column, default=0) == 3


def _split_column(cells: Sequence[str], index: int) -> tuple[Sequence[str], list[str]]:
    if any(all(map(notation.fullmatch, cells)) for notation in _NOTATIONS.values()):
        return cells, []
    pairs = [_digits_and_unit(cell) for cell in cells]
    for row, (digits, unit) in enumerate(pairs):
        if not cells[row]:
            raise CellError(row, index, "the cell is empty. Write a number in it.")
        if not _decimal_marks(digits) or (unit and not unit_symbol(unit)):
            raise CellError(
                row,
                index,
                f"{reprlib.repr(cells[row])} is not a number, bare or with a known unit. "
                "Write digits only.",
            )
    return [digits for digits, _ in pairs], [unit for _, unit in pairs]


def _digits_and_unit(text: str) -> tuple[str, str]:
    if text.endswith(("1/s", "1/ms", "1/min")):  # the 1 is no digit of the number
        head, _, tail = text.rpartition(" 1/")
        text = f"{head}/{tail}" if head else ""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1], match[2]) if match else ("", "")


def _decimal_marks(digits: str) -> str:
    """The decimal marks under which these digits are a number: ".", ",", both or none."""
    return "".join(mark for mark, notation in _NOTATIONS.items() if notation.fullmatch(digits))


def _either_number(text: str) -> str:
    whole = re.sub("[.,]", "", text)
    decimal = text.replace(",", ".")
    return (
        f"{text!r} could be {whole} or {float(decimal):g}, and the other numbers do not show "
        f"which. Write {whole} or {decimal}0."
    )

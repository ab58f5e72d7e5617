"""The parts of a table: its titles, its headings and its rows of numbers."""

import re
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.formats.cells import BLANK, Row, split_rows
from autoprotocol.formats.headings import Column, heading_unit, named_column, split_at_names
from autoprotocol.formats.numerals import is_number, is_quantity
from autoprotocol.formats.unit_names import unit_symbol

_MISTYPED = re.compile(r'(?i)[-+]?(?:nan|inf)|n/?a|#.+|""|[-+.,]?\d[-+.,\d]*[a-z]?[.,\d]*|o[.,]\d+')
_FIELD_STRENGTH = re.compile(r"[1-9][\d.,]* ?(?:T|MHz)")
_DATE = re.compile(r"\d+([-/.])\d\d?\1\d+")
_NUMBER_IN_TEXT = re.compile(r"(?<![\w/^.-])-?\d(?! ?/)")
_MAX_NOTES = 2000


class Layout(NamedTuple):
    """A table's row of headings, its rows of numbers, and its other lines."""

    heading: Row | None
    body: list[Row]
    notes: list[Row]
    """Titles, comments and rows of units."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return len((self.heading or self.body[0]).cells)


def find_layout(
    path: Path, text: str, columns: Sequence[Column], remedy: str, is_counted: bool
) -> Layout:
    """Tell a table's rows of numbers from what stands above them.

    Args:
        path: The file, for messages.
        text: Its content.
        columns: The columns that headings may name.
        remedy: A sentence that says what the table should hold.
        is_counted: Whether the number of rows may stand above them.
    """
    rows, comments = split_rows(path, text)
    width = len(rows[-1].filled) if rows else 0
    titles: list[Row] = []
    counts = []
    for row in rows:
        if len(titles) + len(comments) > _MAX_NOTES:
            raise InputError(
                f"{path}: the titles and comments go over the limit of {_MAX_NOTES:,} lines. "
                "Check that it is the right file, or remove some."
            )
        if not _holds_numbers(row, width):
            titles.append(row)
        elif is_counted and len(row.filled) == 1 and is_number(row.filled[0]):
            counts.append(row)
        else:
            break
    body = rows[len(titles) + len(counts) :]
    if not body:
        raise InputError(f"{path}: no rows of numbers. {remedy}")
    first = body[0]
    numbers, last_numbers = (sum(map(is_quantity, row.filled)) for row in (first, body[-1]))
    if numbers < len(first.filled) < width and numbers != last_numbers:
        raise _no_row(path, first, remedy)
    for count in counts:
        if float(count.filled[0]) != len(body):
            raise InputError(
                f"{path}:{count.line}: the count is {reprlib.repr(count.filled[0])[1:-1]}, but "
                f"{len(body)} rows follow. Make them agree."
            )
    notes = sorted(titles + comments)
    heading = _best_heading([row for row in notes if row.line < first.line], first, columns)
    for row in notes:
        if not heading and _lists_another_order(row, columns):
            raise InputError(
                f"{path}:{row.line}: this line names the columns in another order, but is no row "
                f"of headings. Leave only the headings on it, or remove it. {remedy}"
            )
    for row in titles:
        is_under_heading = heading and heading.line < row.line
        if is_under_heading and _NUMBER_IN_TEXT.search(row.text):
            raise _no_row(path, row, remedy)
    notes = [row for row in notes if not heading or row.text != heading.text]
    return _without_gaps(Layout(heading, body, notes))


def _no_row(path: Path, row: Row, remedy: str) -> InputError:
    return InputError(
        f"{path}:{row.line}: {reprlib.repr(row.text.strip())} is neither a row of numbers nor a "
        f"heading. If it is a title, start it with #. {remedy}"
    )


def _holds_numbers(row: Row, width: int) -> bool:
    """Only a sentence can hold a number and be a title, as in "Schedule for mouse 2"."""
    cells = row.filled
    if not all(map(is_quantity, cells)):
        cells = ["field" if _FIELD_STRENGTH.fullmatch(cell) else cell for cell in cells]
    is_mistyped = _MISTYPED.fullmatch(cells[0]) and not _DATE.fullmatch(cells[0])
    if is_quantity(cells[0]) or is_mistyped:
        return True
    numbers = sum(map(is_quantity, cells))
    return numbers > 0 and (
        row.delimiter != BLANK or len(cells) == width or 2 * numbers > len(cells) - (width == 1)
    )


def _best_heading(rows: list[Row], first: Row, columns: Sequence[Column]) -> Row | None:
    """The row that names most columns, or else the last that has a cell above each."""
    width = len(first.filled)
    required = sum(not column.is_optional for column in columns)
    best = None
    best_rank = (0, False)
    for row in rows:
        if row.is_comment and _NUMBER_IN_TEXT.search(row.text):
            continue
        is_delimited = row.delimiter == first.delimiter != BLANK and not row.is_comment
        # Empty cells count here: a label may have no heading, and a column of notes no entry.
        is_as_wide = is_delimited and _delimiters(row) == _delimiters(first)
        # Regrouping drops what stands before the first name, which would shift the columns.
        if not (is_as_wide or (is_delimited and not named_column(row.filled[0], columns))):
            row = _regrouped(row, width, columns)
        names = [named_column(cell, columns) for cell in row.filled]
        count = len({column.name for column in names if column})
        is_aligned = len(names) == width or (is_as_wide and count > 0 and not required)
        if row.is_comment:
            is_heading = is_aligned and 2 * count > max(required, width - 3)
        elif count > 1 and 2 * count > required:
            is_sentence = row.delimiter == BLANK and _NUMBER_IN_TEXT.search(row.text)
            is_heading = is_aligned or (row.delimiter == first.delimiter and not is_sentence)
        else:
            is_heading = is_aligned and row.delimiter == first.delimiter and not is_unit_row(row)
            if row.delimiter == BLANK and width > 1:  # any few words have a word above each column
                is_heading &= all(x in (None, column) for x, column in zip(names, columns))
        if is_heading and (count, not row.is_comment) >= best_rank:
            best = row
            best_rank = (count, not row.is_comment)
    return best


def _lists_another_order(row: Row, columns: Sequence[Column]) -> bool:
    """Whether a line names each of three or more columns once, and not in their usual order."""
    required = [column for column in columns if not column.is_optional]
    parts = split_at_names(row.text, required)
    names = [named_column(part, required) for part in parts]
    is_list = len(parts) == len(required) > 2 and not any(map(_NUMBER_IN_TEXT.search, parts[:-1]))
    return is_list and all(column in names for column in required) and names != required


def is_unit_row(row: Row) -> bool:
    """Whether most of its cells are units and nothing else."""
    cells = [cell for cell in row.cells if re.search(r"[\w°%]", cell) and cell != "%"]
    return 2 * sum(bool(unit_symbol(cell)) for cell in cells) > len(cells)


def _delimiters(row: Row) -> int:
    return row.text.count(row.delimiter)


def _regrouped(row: Row, width: int, columns: Sequence[Column]) -> Row:
    """Where blanks separate headings and also their words, the names show where each starts."""
    is_named = all(named_column(cell, columns) for cell in row.filled)
    if len(row.filled) == width and (is_named or row.delimiter != BLANK):
        return row
    headings = split_at_names(row.text, columns)
    if len(headings) != width or width == 1:
        return row
    for heading in headings:
        column = named_column(heading, columns)
        if not column or ((unit := heading_unit(heading, column)) and not unit_symbol(unit)):
            return row
    return row._replace(cells=headings, delimiter=BLANK)


def _without_gaps(layout: Layout) -> Layout:
    """Remove the empty columns of a spreadsheet, and the extra tabs that line up a typed table."""
    heading, body, notes = layout
    rows = [heading, *body] if heading else body
    if not any("" in row.cells for row in rows):
        return layout
    used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell})
    counts = {len(row.filled) for row in rows}
    is_lined_up = body[0].delimiter == "\t" and len(counts) == 1 and counts != {len(used)}

    def tidied(row: Row) -> Row:
        if is_lined_up or row.delimiter == BLANK:
            return row._replace(cells=row.filled, delimiter=BLANK)
        return row._replace(cells=[row.cells[i] for i in used if i < len(row.cells)])

    return Layout(heading and tidied(heading), [*map(tidied, body)], [*map(tidied, notes)])

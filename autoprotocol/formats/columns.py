"""Columns of numbers from any table, each in the unit that its reader works in.

Every table is read here, so that all follow the rules in docs/tables.md.
"""

import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from autoprotocol.errors import InputError
from autoprotocol.formats.cells import BLANK, Row
from autoprotocol.formats.headings import (
    Column,
    heading_unit,
    mentioned_units,
    named_column,
    title_units,
)
from autoprotocol.formats.layout import Layout, find_layout, is_unit_row
from autoprotocol.formats.numerals import CellError, Numbers, parse_columns
from autoprotocol.formats.text import MAX_TEXT_BYTES, read_text
from autoprotocol.formats.unit_names import normalized, unit_symbol

_UNITS_LABEL = re.compile(r"^\W*(?:all )?(?:units?|values)(?: are)?(?: in)?\b ?[:=]?")
_RATE_UNITS = {"Hz", "1/s"}
"""Two symbols that mean the same for an exchange rate."""


class Statement(NamedTuple):
    """A unit, and where it is stated."""

    unit: str
    source: str
    """Such as "line 3" or "--time-unit"."""


class Table(NamedTuple):
    """The columns that were read. `values` and `units` are keyed by the column's name."""

    values: dict[str, Float[np.ndarray, " row"]]
    """Converted from the stated unit, or else from the first unit that the column allows."""
    units: dict[str, str]
    """The unit's symbol, where one is stated."""
    lines: list[int]
    """Each row's line number in the file."""


class TableFile:
    """A file that has been split into headings, notes and rows. `read` extracts columns."""

    def __init__(
        self,
        path: Path,
        columns: Sequence[Column],
        remedy: str,
        *,
        is_counted: bool = False,
        max_bytes: int = MAX_TEXT_BYTES,
        max_lines: int | None = None,
    ) -> None:
        """Read the file and match its headings to `columns`.

        Args:
            path: The file.
            columns: All that the table may hold. A heading counts for the first that it names.
            remedy: A sentence for messages, which says what the table should hold.
            is_counted: Whether the number of rows may stand above them.
            max_bytes: The limit on the file's size.
            max_lines: The limit on its number of lines, each of which takes time and memory.
        """
        self.path = path
        self.remedy = remedy
        text = read_text(path, max_bytes)
        if max_lines and (lines := text.count("\n")) > max_lines:
            raise InputError(
                f"{path}: {lines:,} lines, but the limit is {max_lines:,}. Keep a part of them."
            )
        self.layout: Layout = find_layout(path, text, columns, remedy, is_counted)
        self.headings = self.layout.heading.cells if self.layout.heading else []
        self.named = self._named_positions(columns)
        """The position of each column that a heading names, by the column's name."""

    def read(
        self, columns: Sequence[Column], options: Mapping[str, Statement] | None = None
    ) -> Table:
        """Read these columns: by their headings, or else in this order.

        Args:
            columns: The columns to read.
            options: The units that the user gave outside the file, by the column's name.
        """
        positions = self._positions(columns)
        try:
            cells = [[row.cells[i] for row in self.layout.body] for i in positions]
            parsed = parse_columns(cells, self.layout.body[0].delimiter)
        except CellError as error:
            line = self.layout.body[error.row].line
            raise self.error(line, f"for {columns[error.column].name}, {error}") from None
        values = {}
        units = {}
        for column, position, numbers in zip(columns, positions, parsed):
            option = (options or {}).get(column.name)
            if unit := self._unit(column, position, numbers, option):
                units[column.name] = unit
            values[column.name] = numbers.values / column.units.get(_or_first(unit, column), 1)
        self._check_loose_units(columns, positions, units)
        return Table(values, units, [row.line for row in self.layout.body])

    def error(self, line: int, message: str) -> InputError:
        """An error at this line of the file."""
        return InputError(f"{self.path}:{line}: {message}")

    def _named_positions(self, columns: Sequence[Column]) -> dict[str, int]:
        names = [named_column(heading, columns) for heading in self.headings]
        positions = {}
        for column in columns:
            ranks = {
                position: _rank(self.headings[position], column)
                for position, name in enumerate(names)
                if name is column
            }
            best = [position for position, rank in ranks.items() if rank == max(ranks.values())]
            if len(best) > 1:
                raise self._heading_error(f"{len(best)} of them name {column.name}. Keep one.")
            if best:
                positions[column.name] = best[0]
        return positions

    def _heading_error(self, problem: str) -> InputError:
        line = (self.layout.heading or self.layout.body[0]).line
        shown = ", ".join(map(reprlib.repr, self.headings[:10]))
        return self.error(line, f"the headings are {shown}, and {problem} {self.remedy}")

    def _positions(self, columns: Sequence[Column]) -> list[int]:
        unnamed = [column.name for column in columns if column.name not in self.named]
        width = len(columns) if unnamed else self.layout.width
        free = [position for position in range(width) if position not in self.named.values()]
        positions = [
            self.named[x.name] if x.name in self.named else free.pop(0) if free else width
            for x in columns
        ]
        is_in_order = positions == list(range(width))
        if unnamed and (
            len(self.headings) > width
            or max(positions) >= width
            or (len(unnamed) > 1 and not is_in_order)
        ):
            raise self._heading_error(f"none names {' or '.join(unnamed)}.")
        for row in self.layout.body:
            # Between blanks an empty cell leaves no trace, so none may be missing.
            fewest = width if row.delimiter == BLANK else max(positions) + 1
            if not fewest <= len(row.cells) <= width:
                raise self._width_error(row, width)
        return positions

    def _width_error(self, row: Row, width: int) -> InputError:
        count = len(row.cells)
        hint = ""
        if not any(re.match(r"[-+.,]?\d", cell) for cell in row.cells[:1]):
            hint = " If this line is no row of the table, start it with #."
        elif count > width and row.delimiter in (",", BLANK):
            hint = " Write decimals with a point, and no thousands separators."
        return self.error(
            row.line,
            f"{count} column{'s' * (count > 1)} where {width} {'are' if width > 1 else 'is'} "
            f"needed, in {reprlib.repr(row.text.strip())}.{hint} {self.remedy}",
        )

    def _unit(
        self, column: Column, position: int, numbers: Numbers, option: Statement | None
    ) -> str | None:
        """The one unit that all statements about this column agree on."""
        stated = list(self._stated_units(column, position))
        in_cells = list(zip(self.layout.body, numbers.units, numbers.values))
        if not (option or stated) and any(numbers.units):
            for row, unit, value in in_cells:
                if value and not unit:
                    raise self.error(
                        row.line,
                        f"{column.name} is {value:g} with no unit, but has one in other rows. "
                        "State the unit in every row, or in a heading.",
                    )
        stated += {unit: (row.line, unit) for row, unit, _ in reversed(in_cells) if unit}.values()
        agreed = option
        for line, text in stated:
            symbol = unit_symbol(text)
            if symbol is None and column.is_unitless:
                continue
            if symbol is None or symbol not in column.units:
                remedy = f"Give it in one of: {', '.join(column.units)}."
                raise self.error(
                    line,
                    f"{reprlib.repr(symbol or text)} is not a unit that {column.name} can have. "
                    + (remedy if column.units else "Check the order of the columns."),
                )
            agreed = agreed or Statement(symbol, f"line {line}")
            if symbol != agreed.unit and {symbol, agreed.unit} != _RATE_UNITS:
                raise self.error(
                    line,
                    f"{column.name} is in {symbol} here, but {agreed.source} says {agreed.unit}. "
                    "Correct or remove the one that is wrong.",
                )
        return agreed.unit if agreed else None

    def _stated_units(self, column: Column, position: int) -> Iterator[tuple[int, str]]:
        """Each line outside the rows of numbers that states this column's unit, and its text."""
        heading = self.layout.heading
        in_heading = ""
        if heading and position < len(heading.cells):
            in_heading = heading_unit(heading.cells[position], column)
            may_be_title = heading.delimiter == BLANK and not self.named
            if in_heading and (unit_symbol(in_heading) or not may_be_title):
                yield heading.line, in_heading
        for row in self.layout.notes:
            if cells := self._unit_cells(row):
                cell = cells[position] if position < len(cells) else ""
                if unit := heading_unit(cell, column):
                    yield row.line, unit
                elif re.search(r"\w", cell) and not named_column(cell, [column]):
                    yield row.line, cell
                continue
            for unit in title_units(row.text, column):
                # Beside a heading's unit, the word in a title such as "AIF (Parker)" is none.
                if unit_symbol(unit) or not unit_symbol(in_heading):
                    yield row.line, unit

    def _unit_cells(self, row: Row) -> list[str]:
        """The cells of a row of units that lines up with the columns. Otherwise none.

        A row between the headings and the numbers can be nothing else, so there unknown units
        count too.
        """
        heading, body, _ = self.layout
        if row.delimiter == BLANK or row.is_comment:
            row = row._replace(cells=_without_label(row.cells))
        keeps_gaps = row.delimiter == body[0].delimiter != BLANK and not row.is_comment
        is_under_heading = heading is not None and heading.line < row.line and not row.is_comment
        if is_unit_row(row):
            return row.cells if keeps_gaps or len(row.cells) == self.layout.width else []
        is_full = len(row.cells) == self.layout.width
        return (
            row.cells if is_under_heading and len(row.cells) > 1 and (keeps_gaps or is_full) else []
        )

    def _check_loose_units(
        self, columns: Sequence[Column], positions: list[int], stated: Mapping[str, str]
    ) -> None:
        """Refuse a unit that the table states for no column in particular, and that none has."""
        in_use = {_or_first(stated.get(column.name), column) for column in columns} | {"%"}
        if in_use & _RATE_UNITS:
            in_use |= _RATE_UNITS
        # A unit in a sentence or a further column may be of something else. It raises doubt only
        # if a column that can have it states none.
        unstated = [x for x in columns if x.name not in stated and not x.is_unitless]
        possible = {unit for column in unstated for unit in column.units}
        loose = []
        for row in self.layout.notes:
            words = re.split(r"[\s,;|]+", _UNITS_LABEL.sub("", normalized(row.text)))
            words = [word for word in words if word not in ("", "and", "in", "-")]
            if self._unit_cells(row):
                continue
            if is_unit_row(row._replace(cells=words)):
                loose += [(row.line, symbol) for symbol in map(unit_symbol, words) if symbol]
            else:
                loose += [(row.line, symbol) for symbol in mentioned_units(row.text) & possible]
        for position in set(range(self.layout.width)) - set(positions):
            for row in self.layout.body:
                symbol = unit_symbol("".join(row.cells[position : position + 1]))
                if symbol and symbol in possible:
                    loose.append((row.line, symbol))
        for line, symbol in sorted(loose):
            if symbol not in in_use:
                raise self.error(
                    line,
                    f"it is not clear which column is in {symbol}. State each column's unit in "
                    "its heading, in brackets.",
                )


def _or_first(unit: str | None, column: Column) -> str:
    return unit or next(iter(column.units), "")


def _rank(heading: str, column: Column) -> tuple[bool, bool]:
    """Of several headings that name a column, the greatest is read."""
    unit = heading_unit(heading, column)
    is_preferred = re.search(column.preferred, normalized(heading))
    return bool(is_preferred), not unit or unit_symbol(unit) in column.units


def _without_label(cells: list[str]) -> list[str]:
    """["units: s", "Hz"] gives ["s", "Hz"]."""
    first = _UNITS_LABEL.sub("", normalized(cells[0])).strip() if cells else ""
    return [first, *cells[1:]] if first or not any(cells[:1]) else cells[1:]

"""Schedules as text: schedule.csv, and the scanner tables of five and seven columns."""

import csv
import re
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text
from autoprotocol.schedule.limits import MAX_IMAGES, unphysical
from autoprotocol.schedule.record import Schedule

TimeUnit = Literal["ms", "s"]
OffsetUnit = Literal["ppm", "hz"]

_TABLE_COLUMNS = "TR ms, B1 uT, offset ppm, flip degrees, Tsat ms"
_LAYOUTS = f"A scanner table has {_TABLE_COLUMNS}; schedule.csv has {','.join(Schedule._fields)}."
_TABLE_HEADINGS = ("^tr(?!ec)", "b1|pow", "off|dw|freq|ppm", "fa|flip", "t_?sat")
_COMMENT = re.compile(r"(^|\s)#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]).*")  # not a spreadsheet's error cell
_SHORTEST_LIKELY_TR_MS = 100
_LARGEST_LIKELY_OFFSET_PPM = 100


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(
    path: Path, time_unit: TimeUnit | None, offset_unit: OffsetUnit | None, b0_t: float | None
) -> Schedule:
    heading, body = _heading_and_body(path, _rows(read_text(path)))
    names = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in heading.cells]
    if "trec_s" in names:
        schedule = _from_csv(path, heading.line, names, body)
    else:
        width = 7 if len(body[0].cells) == 7 else 5  # with a spin-lock flag and a tip angle
        columns = np.array([_numbers(path, row, width, range(width)) for row in body]).T
        if columns[5:6].any():
            raise InputError(
                f"{path}:{body[np.flatnonzero(columns[5])[0]].line}: this image is a spin-lock, "
                "but only continuous waves are simulated."
            )
        stated_time, stated_offset = _stated_units(path, heading.line, names)
        schedule = _from_table(
            path, columns[:5], time_unit or stated_time, offset_unit or stated_offset, b0_t
        )

    if problem := unphysical(schedule):
        raise InputError(
            f"{path}:{body[problem[0]].line}: {problem[1]} Check the units and the columns' order."
        )
    return schedule


def write_csv(path: Path, schedule: Schedule) -> None:
    header = ",".join(Schedule._fields)
    np.savetxt(path, np.transpose(schedule), "%.12g", ",", header=header, comments="")


def write_table(path: Path, schedule: Schedule, spin_lock_columns: bool = False) -> None:
    b1_ut, tsat_s, offset_ppm, flip_deg, trec_s = schedule
    columns = [1000 * (tsat_s + trec_s), b1_ut, offset_ppm, flip_deg, 1000 * tsat_s]
    columns += [np.zeros(schedule.images)] * (2 * spin_lock_columns)
    np.savetxt(path, np.transpose(columns), "%.12g", header=str(schedule.images), comments="")


def _rows(text: str) -> list[_Row]:
    lines = (_COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-") for line in text.splitlines())
    rows = []
    for number, line in enumerate(lines, 1):
        # A comma that is left inside a cell is a decimal comma.
        cells = [cell.strip().replace(",", ".") for cell in _cells(line)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(number, cells))
    return rows


def _cells(line: str) -> list[str]:
    words = line.split()
    if len(words) > 1 and all(re.fullmatch(r"[-+.\deE]+(,\d+)?", word) for word in words):
        return words
    for delimiter in ";\t,":
        if delimiter in line.strip():
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return re.split(r"\s+(?![(\[])", line.strip())  # a unit in brackets stays with its heading


def _heading_and_body(path: Path, rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """The body starts at the first row of mostly numbers. Titles and a count may precede it."""
    first = next((i for i, row in enumerate(rows) if sum(map(_is_number, row.cells)) > 2), None)
    if first is None:
        raise InputError(f"{path}: no rows of numbers. Give one for each image: {_TABLE_COLUMNS}.")
    heading, body = _Row(0, []), rows[first:]
    if len(body) > MAX_IMAGES:
        raise InputError(f"{path}: {len(body)} images, but the limit is {MAX_IMAGES}.")
    for row in rows[:first]:
        if not all(map(_is_number, row.cells)):
            heading = max(heading, row, key=lambda row: _column_names(row.cells))
        elif [float(cell) for cell in row.cells] != [len(body)]:
            raise InputError(
                f"{path}:{row.line}: the count is {' '.join(row.cells)}, but {len(body)} rows "
                "follow. Make them agree."
            )
    return heading, body


def _column_names(cells: list[str]) -> int:
    """How many of these cells name a column."""
    return sum(bool(re.search("|".join(_TABLE_HEADINGS), cell, re.IGNORECASE)) for cell in cells)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", cell, re.IGNORECASE))


def _numbers(path: Path, row: _Row, width: int, wanted: Sequence[int]) -> list[float]:
    """The wanted cells of a row of this width, whose other last cells may be empty."""
    if not max(wanted) < len(row.cells) <= width:
        raise InputError(
            f"{path}:{row.line}: {len(row.cells)} columns where {width} are needed. {_LAYOUTS}"
        )
    cells = [row.cells[i] for i in wanted]
    for cell in cells:
        if not _is_number(cell):
            raise InputError(f"{path}:{row.line}: {cell!r} is not a number. Write digits only.")
    return [float(cell) for cell in cells]


def _from_csv(path: Path, line: int, names: list[str], body: list[_Row]) -> Schedule:
    for field in Schedule._fields:
        if names.count(field) != 1:
            raise InputError(
                f"{path}:{line}: the heading {field} stands {names.count(field)} times. "
                f"Give each of {', '.join(Schedule._fields)} once."
            )
    wanted = [names.index(field) for field in Schedule._fields]
    return Schedule(*np.array([_numbers(path, row, len(names), wanted) for row in body]).T)


def _stated_units(
    path: Path, line: int, names: list[str]
) -> tuple[TimeUnit | None, OffsetUnit | None]:
    """The units in a table's headings, if it has any. They must be in the table's order."""
    if len(names) < len(_TABLE_HEADINGS) or _column_names(names) < 3:
        return None, None
    in_order = all(re.search(p, name) for p, name in zip(_TABLE_HEADINGS, names))
    tr, b1, offset, flip, tsat = (name.rpartition("_")[2] for name in names[: len(_TABLE_HEADINGS)])
    if not in_order or {"hz", "mt", "rad"} & {b1, flip} or {tr, tsat} == {"s", "ms"}:
        raise InputError(f"{path}:{line}: the columns are {', '.join(names)}. {_LAYOUTS}")
    return (
        next((unit for unit in typing.get_args(TimeUnit) if unit in (tr, tsat)), None),
        next((unit for unit in typing.get_args(OffsetUnit) if unit == offset), None),
    )


def _from_table(
    path: Path,
    columns: np.ndarray,
    time_unit: TimeUnit | None,
    offset_unit: OffsetUnit | None,
    b0_t: float | None,
) -> Schedule:
    tr, b1_ut, offset, flip_deg, tsat = columns
    if time_unit is None and tr.max() < _SHORTEST_LIKELY_TR_MS:
        raise InputError(
            f"{path}: the longest TR is {tr.max():g}, which looks like seconds, not ms. "
            "Say which with --time-unit s or --time-unit ms, or check the order of the columns."
        )
    saturating = np.abs(offset[(b1_ut > 0) & (offset != 0)])
    if (
        offset_unit is None
        and saturating.size
        and np.median(saturating) > _LARGEST_LIKELY_OFFSET_PPM
    ):
        raise InputError(
            f"{path}: the typical offset is {np.median(saturating):g}, which looks like Hz, not "
            "ppm. Say which with --offset-unit hz or --offset-unit ppm."
        )
    if offset_unit == "hz":
        if b0_t is None:
            raise InputError(f"{path}: the offsets are in Hz. Give b0_t to turn them into ppm.")
        offset = offset / units.t_to_mhz(b0_t)
    per_second = 1 if time_unit == "s" else 1000
    return Schedule(
        b1_ut, tsat / per_second, offset, flip_deg, np.round((tr - tsat) / per_second, 9)
    )

"""Schedules as text: schedule.csv, and the five-column scanner table."""

import csv
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from autoprotocol import units
from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text
from autoprotocol.schedule.limits import MAX_IMAGES, PHYSICAL_RANGE
from autoprotocol.schedule.record import Schedule

TimeUnit = Literal["ms", "s"]
OffsetUnit = Literal["ppm", "hz"]

_TABLE_COLUMNS = "TR ms, B1 uT, offset ppm, flip degrees, Tsat ms"
_TABLE_HEADINGS = ("tr", "b1|pow", "off|dw|freq|ppm", "fa|flip", "t_?sat")
_SHORTEST_LIKELY_TR_MS = 100
_LARGEST_LIKELY_OFFSET_PPM = 100


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_schedule(
    path: str | os.PathLike[str],
    *,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    b0_t: float | None = None,
) -> Schedule:
    """Read schedule.csv or a five-column scanner table, as NumPy arrays.

    A table does not state its units. They are ms and ppm, and a table that looks otherwise is
    refused until `time_unit` or `offset_unit` says what it holds. Hz needs the field, `b0_t`.
    """
    path = Path(path)
    if path.suffix.lower() == ".seq":
        raise InputError(
            f"{path}: cannot read a Pulseq file. Give schedule.csv or a scanner table."
        )
    rows = _rows(read_text(path))
    first = next((i for i, row in enumerate(rows) if len(row.cells) > 1 and _numeric(row)), None)
    if first is None:
        raise InputError(f"{path}: no rows of numbers. Give one for each image: {_TABLE_COLUMNS}.")
    head, body = rows[:first], rows[first:]
    if len(body) > MAX_IMAGES:
        raise InputError(f"{path}: {len(body)} images, but the limit is {MAX_IMAGES}.")
    for row in head:
        # A first image with a typing error must not pass for a title.
        if sum(map(_is_number, row.cells)) > 2:
            _numbers(path, row, len(row.cells))
        if len(row.cells) == 1 and _numeric(row) and float(row.cells[0]) != len(body):
            raise InputError(
                f"{path}:{row.line}: the count is {row.cells[0]}, but {len(body)} rows follow. "
                "Make them agree."
            )

    names = (
        ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in head[-1].cells] if head else []
    )
    if {"tsat_s", "trec_s"} & set(names) and not any(re.fullmatch("tr(_.*)?", n) for n in names):
        schedule = _from_csv(path, head[-1].line, names, body)
    else:
        columns = np.array([_numbers(path, row, len(_TABLE_HEADINGS)) for row in body]).T
        if len(names) == len(_TABLE_HEADINGS):
            _check_headings(path, head[-1].line, names)
            offset_unit = offset_unit or ("hz" if "hz" in names[2] else None)
        schedule = _from_table(path, columns, time_unit, offset_unit, b0_t)

    for field, values in schedule._asdict().items():
        low, high = PHYSICAL_RANGE[field]
        for row, value in zip(body, values):
            if not low <= value <= high:
                hint = " TR must be at least Tsat." if field == "trec_s" else ""
                raise InputError(
                    f"{path}:{row.line}: {field} comes to {value:g}, outside {low:g} to {high:g}."
                    f"{hint} Check the units and the order of the columns."
                )
    return schedule


def write_csv(path: Path, schedule: Schedule) -> None:
    header = ",".join(Schedule._fields)
    np.savetxt(path, np.transpose(schedule), "%.12g", ",", header=header, comments="")


def write_table(path: Path, schedule: Schedule) -> None:
    b1_ut, tsat_s, offset_ppm, flip_deg, trec_s = schedule
    columns = (1000 * (tsat_s + trec_s), b1_ut, offset_ppm, flip_deg, 1000 * tsat_s)
    np.savetxt(path, np.transpose(columns), "%.12g", header=str(schedule.images), comments="")


def _rows(text: str) -> list[_Row]:
    """Cells are split at semicolons, else at blanks if that leaves numbers, else at commas."""
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].replace("\N{MINUS SIGN}", "-").strip()
        spaced = line.split("\t" if "\t" in line and re.search("[a-df-z]", line, re.I) else None)
        if ";" in line:
            cells = next(csv.reader([line], delimiter=";"))
        elif "," not in line or (
            len(spaced) > 1
            and all(_is_number(c.replace(",", ".")) for c in spaced)
            and ", " not in line
        ):
            cells = spaced
        else:
            cells = next(csv.reader([line], skipinitialspace=True))
        cells = [cell.strip().strip('"').replace(",", ".") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(number, cells))
    return rows


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", cell, re.IGNORECASE))


def _numeric(row: _Row) -> bool:
    return all(map(_is_number, row.cells))


def _numbers(path: Path, row: _Row, count: int, wanted: list[int] | None = None) -> list[float]:
    if len(row.cells) != count:
        raise InputError(
            f"{path}:{row.line}: {len(row.cells)} columns where {count} are needed. A scanner "
            f"table has {_TABLE_COLUMNS}; schedule.csv has {','.join(Schedule._fields)}."
        )
    cells = [row.cells[i] for i in wanted or range(count)]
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


def _check_headings(path: Path, line: int, names: list[str]) -> None:
    """A line that names the columns must name them in the table's order."""
    known = sum(any(re.search(p, name) for p in _TABLE_HEADINGS) for name in names)
    in_order = all(re.search(p, name) for p, name in zip(_TABLE_HEADINGS, names))
    if known > 2 and (not in_order or "trec" in names[0] or "hz" in names[1]):
        raise InputError(
            f"{path}:{line}: the columns are {', '.join(names)}. A scanner table has "
            f"{_TABLE_COLUMNS}; schedule.csv has {','.join(Schedule._fields)}."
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

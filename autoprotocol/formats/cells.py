"""The cells of a table, however it was typed or saved."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autoprotocol.errors import InputError
from autoprotocol.formats.text import read_text

_COMMENT = re.compile(r"(^|\s)#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]).*")  # not a spreadsheet's error cell


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(text: str) -> list[Row]:
    lines = (_COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-") for line in text.splitlines())
    rows = []
    for number, line in enumerate(lines, 1):
        # A comma that is left inside a cell is a decimal comma.
        cells = [cell.strip().replace(",", ".") for cell in _cells(line)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    return rows


def read_columns(path: Path, meaning: str) -> tuple[list[str], np.ndarray]:
    """The headings, if any, and the rows of a table with two columns of numbers."""
    rows = [row._replace(cells=list(filter(None, row.cells))) for row in rows_of(read_text(path))]
    is_data = [len(row.cells) < 4 and any(map(is_number, row.cells)) for row in rows]
    first = [*is_data, True].index(True)
    for row in rows[first:]:
        if len(row.cells) != 2 or not all(map(is_number, row.cells)):
            raise InputError(f"{path}:{row.line}: give two numbers in each row: {meaning}.")
    table = np.array([row.cells for row in rows[first:]], float).reshape(-1, 2)
    return rows[first - 1].cells if first else [], table


def _cells(line: str) -> list[str]:
    words = line.split()
    if len(words) > 1 and all(re.fullmatch(r"[-+.\deE]+(,\d+)?", word) for word in words):
        return words
    for delimiter in ";\t,":
        if delimiter in line.strip():
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return re.split(r"\s+(?![(\[])", line.strip())  # a unit in brackets stays with its heading


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", cell, re.IGNORECASE))

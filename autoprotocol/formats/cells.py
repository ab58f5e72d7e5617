"""The lines of a table, split into cells however they were typed or saved."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from autoprotocol.errors import InputError
from autoprotocol.formats.numerals import is_number, is_quantity
from autoprotocol.formats.unit_names import unit_symbol

MAX_LINE_LENGTH = 10_000
BLANK = " "
"""The delimiter of a line that has no other."""

# A spreadsheet's error cell, such as #DIV/0!, starts no comment, nor does a heading of just #.
_COMMENT = re.compile(r'(?:^"?|\s)#(?!N/A|[A-Z/0]+[!?]|#+[,;\t]|[,;]\w)')
_WRAPPED_CELL = re.compile(r'"(?<![^\n,;\t]")[^"\n,;\t]+(?:\n(?![-+.]?\d)[^"\n]*){1,3}"')
_WORD = re.compile(r'"[^"]*"|(?:\([^()]*\)|\[[^][]*\]|[^ \t])+')
_ONLY_NUMBERS = re.compile(r"[-+\d.,eE\s]+")
_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
_LOOK_ALIKES = _FULL_WIDTH | str.maketrans("−–", "--")
_SAMPLED_LINES = 200


class Row(NamedTuple):
    """One line of a table, with its number in the file."""

    line: int
    cells: list[str]
    """Without the empty ones at the end."""
    delimiter: str
    text: str
    is_comment: bool = False

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


def split_rows(path: Path, text: str) -> tuple[list[Row], list[Row]]:
    """Split the text of a table.

    Returns:
        The rows that hold anything, and the comments, which are split like rows. Of comments that
        differ only in their numbers, the first stands for all.
    """
    lines = []
    remarks: dict[str, tuple[int, str]] = {}
    for number, line in _lines(text.translate(_LOOK_ALIKES)):
        if "#" in line and (comment := _COMMENT.search(line)):
            remark = line[comment.end() :].lstrip("#")[:MAX_LINE_LENGTH]
            remarks.setdefault(re.sub(r"\b\d+", "0", remark), (number, remark))
            line = line[: comment.start()]
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}:{number}: the line has {len(line):,} characters, but the limit is "
                f"{MAX_LINE_LENGTH:,}. Check that the file is a table, with one row on each line."
            )
        if line.strip() and not line.startswith("```"):
            lines.append((number, line))
    usual = _usual_delimiter([line for _, line in lines[-_SAMPLED_LINES:]])
    rows = (_row(number, line, usual) for number, line in lines)
    comments = (_row(*remark, usual)._replace(is_comment=True) for remark in remarks.values())
    return [row for row in rows if row.cells], [row for row in comments if row.cells]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines. A quoted heading that wraps onto further lines is joined into one."""
    unwrapped = _WRAPPED_CELL.sub(lambda cell: cell[0].replace("\n", "\r"), text)
    number = 1
    for line in unwrapped.split("\n"):
        yield number, line.replace("\r", " ")
        number += 1 + line.count("\r")


def _usual_delimiter(lines: list[str]) -> str:
    with_digits = [line for line in lines if re.search(r"\d", line)]
    counts = Counter(map(_delimiter, reversed(with_digits)))
    usual = counts.most_common(1)[0][0] if counts else BLANK
    # "7,1 200" alone looks like two numbers with a blank between them, but not beside "6,60".
    if usual == BLANK and any(_ONLY_NUMBERS.fullmatch(x) and _delimiter(x) == "," for x in lines):
        return ","
    return usual


def _delimiter(line: str) -> str:
    """The delimiter that this line shows by itself."""
    unquoted = re.sub(r'"[^"]*"', "0", line)
    content = unquoted.strip()
    for delimiter in ";|":
        if delimiter in content:
            return delimiter
    is_one_word = not re.search("[ ,]", content)
    if "\t" in (unquoted if is_one_word else content) and ",\t" not in content:
        return "\t"
    if "," not in content:
        return BLANK
    words = _words(content)
    are_numbers = all(is_quantity(word) and "," not in (word[0], word[-1]) for word in words)
    return BLANK if len(words) > 1 and are_numbers else ","


def _row(number: int, line: str, usual: str) -> Row:
    if is_number(line) or line == '""':  # the empty cell of a table with one column
        return Row(number, [line], BLANK, line)
    delimiter = usual if usual != BLANK and usual in line.strip() else _delimiter(line)
    if delimiter == BLANK:
        return Row(number, _words(line), BLANK, line)
    if '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    if delimiter != ",":
        cells = [part for cell in cells for part in _numbers_in(cell)]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells, delimiter, line)


def _numbers_in(cell: str) -> list[str]:
    """Typed tables mix blanks with other delimiters."""
    if " " not in cell or is_quantity(cell):
        return [cell]
    words = _words(cell)
    return words if all(map(is_quantity, words)) else [cell]


def _words(line: str) -> list[str]:
    """Split at blanks. A unit stays with its number, and one in brackets with its heading."""
    if all(map(is_number, plain := [word for word in line.split(" ") if word])):
        return plain
    line = line.strip()
    if " " not in line:  # otherwise a no-break space may separate thousands
        line = " ".join(line.split())
    words: list[str] = []
    for word in (match.strip().strip('"') for match in _WORD.findall(line)):
        if words and word and not is_number(word):
            is_bracketed = word[0] in "([" and words[-1][:1] not in "(["
            if is_bracketed or (unit_symbol(word) and is_quantity(f"{words[-1]} {word}")):
                words[-1] += f" {word}"
                continue
        words.append(word)
    return list(filter(None, words))

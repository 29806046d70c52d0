"""Finds the table in a CSV file, as a spreadsheet or a person saved it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from square.errors import SquareError
from square.system.files import read_text

MAX_BYTES = 1 << 30
MAX_COLUMNS = 1000
# How many rows decide the delimiter and which row is the header.
HEAD = 50


@dataclass(frozen=True)
class Sheet:
    path: Path
    # The line on which each row starts.
    lines: list[int]
    # Each column's cells by its name, without the spaces around them.
    cells: dict[str, list[str]]

    def mistake(self, column: str, value: str, problem: str) -> SquareError:
        return SquareError(f"{self.path}, {self.place(column, value)} {problem}")

    def place(self, column: str, value: str) -> str:
        return f"line {self.lines[self.cells[column].index(value)]}: {value[:80]!r} in the column {column}"


def read_sheet(path: Path) -> Sheet:
    text = _text(path)
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max("\t;,|", key=lambda candidate: _fit(text[: 1 << 16], candidate))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, rows, line = [], [], 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                lines.append(line)
                rows.append(cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise SquareError(
            f'{path}, line {line}: not valid CSV ({error}); close each quote, and write "" for one inside'
        ) from None
    # A title above the header fills few cells.
    filled = [sum(map(bool, row)) for row in rows[:HEAD]]
    start = next((n + 1 for n, count in enumerate(filled) if 2 * count > max(filled)), 0)
    if start == len(rows):
        raise SquareError(f"{path} has no products; it needs a header, then one row for each image")
    header = rows[start - 1]
    if len(header) > MAX_COLUMNS:
        raise SquareError(f"{path} has {len(header):,} columns; keep at most {MAX_COLUMNS:,}")
    body = [(line, row) for line, row in zip(lines[start:], rows[start:], strict=True) if row != header]
    for line, row in body:
        if extra := next(filter(None, row[len(header) :]), None):
            raise SquareError(
                f"{path}, line {line}: {extra[:80]!r} is past the header's {len(header)} columns; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        row += [""] * (len(header) - len(row))
    columns: dict[str, list[str]] = {}
    for n, title in enumerate(header):
        cells, name = [row[n] for _, row in body], " ".join(title.split()) or f"column{n + 1}"
        if name.lower() in map(str.lower, columns):
            raise SquareError(f"{path}, line {lines[start - 1]}: two columns are named {name!r}; rename one")
        if title or any(cells):
            columns[name] = cells
    return Sheet(path, [line for line, _ in body], columns)


def _text(path: Path) -> str:
    fix = 'save it as "CSV UTF-8"'
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise SquareError(f"{path} is a workbook; {fix}")
    if path.stat().st_size > MAX_BYTES:
        raise SquareError(f"{path} is larger than {MAX_BYTES >> 30} GiB; leave out some columns")
    try:
        text = read_text(path)
    except SquareError:
        lines = path.read_bytes().decode(errors="replace").split("\n")
        line, word = next((n, w) for n, text in enumerate(lines, 1) if (w := _DAMAGED.search(text)))
        raise SquareError(f"{path}, line {line}: {word[0]!r} is not UTF-8; {fix}") from None
    if "\0" in text:
        raise SquareError(f"{path} is not UTF-8 text; {fix}")
    return text


_DAMAGED = re.compile(r"\w{0,30}\ufffd[\w\ufffd]{0,30}")


def _fit(head: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows this delimiter cuts into as many cells as the header, and how many cells."""
    rows = islice(csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True), HEAD)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))

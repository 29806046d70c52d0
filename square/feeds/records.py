"""Finds the table in a CSV file or a workbook, as a spreadsheet or a person saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from more_itertools import quantify

from square.errors import SquareError, first_line
from square.feeds.pictures import names_picture

# How many rows decide the delimiter and which row is the header.
HEAD = 50
SAVE_AS = 'save it as "CSV UTF-8"'
_UNDECODABLE_WORD = re.compile(r"\w{0,30}\ufffd[\w\ufffd]{0,30}")

# The line on which a row starts, and its cells without the spaces around them.
Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Records:
    header: list[str]
    header_line: int
    body: Iterator[Record]
    delimiter: str = ","


def csv_records(path: Path, quoting: bool = True) -> Records:
    """Reads no further than the header until the body is asked for."""
    csv.field_size_limit(2**31 - 1)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(1 << 18)
    # UTF-16 has a NUL beside each Latin letter.
    if "\0" in head.partition("\n")[0]:
        raise SquareError(f"{path} is not UTF-8 text; {SAVE_AS}")
    if markup := re.match(r'\s*(?:(?P<xml><(\?xml|rss|feed)\b)|(?P<json>(\[\s*)?\{\s*"))', head):
        kind = str(markup.lastgroup)
        raise SquareError(f"{path} holds {kind.upper()}; give it a name that ends in .{kind}")
    declared = re.match(r'"?sep=(.)"?[,;\t]*\n', head, re.IGNORECASE)
    if declared:
        return _find_header(path, islice(_csv_rows(path, declared[1], quoting), 1, None), declared[1])
    delimiter = max("\t;,|", key=lambda candidate: _delimiter_score(head, candidate))
    return _find_header(path, _csv_rows(path, delimiter, quoting), delimiter)


def workbook_records(path: Path) -> Records:
    """The first sheet that names a picture, as a template's first one may hold instructions."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except CalamineError as error:
        raise SquareError(f"cannot read the workbook {path} ({first_line(error)}); {SAVE_AS}") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    if not sheets:
        raise no_products(path)
    rows = next(filter(_has_pictures, sheets), sheets[0]).iter_rows()
    return _find_header(path, enumerate((list(map(_cell_text, row)) for row in rows), 1))


def _has_pictures(sheet: Any) -> bool:
    return any(names_picture(str(cell)) for row in islice(sheet.iter_rows(), HEAD) for cell in row)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        # Excel shows 15 digits, and keeps whole numbers as floats.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e15 else f"{cell:.15g}"
    return str(cell).strip()


def _csv_rows(path: Path, delimiter: str, quoting: bool) -> Iterator[Record]:
    line = 1
    quotes: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    with path.open(encoding="utf-8-sig") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quotes)
        try:
            for row in reader:
                yield line, [cell.strip() for cell in row]
                line = reader.line_num + 1
        except UnicodeDecodeError:
            raise _not_utf8(path) from None
        except csv.Error as error:
            fix = 'close each quote, and write "" for one inside'
            raise BadQuotes(f"{path}, line {line}: not valid CSV ({error}); {fix}", delimiter) from None


class BadQuotes(SquareError):
    def __init__(self, message: str, delimiter: str) -> None:
        super().__init__(message)
        self.delimiter = delimiter


def _not_utf8(path: Path) -> SquareError:
    with path.open(encoding="utf-8", errors="replace") as file:
        for line, text in enumerate(file, 1):
            if word := _UNDECODABLE_WORD.search(text):
                return SquareError(f"{path}, line {line}: {word[0]!r} is not UTF-8; {SAVE_AS}")
    return SquareError(f"{path} is not UTF-8 text; {SAVE_AS}")


def _find_header(path: Path, rows: Iterable[Record], delimiter: str = ",") -> Records:
    """Skips what stands above the header: a title, which fills few cells, and notes, which start with #."""
    rows = ((line, cells) for line, cells in rows if any(cells))
    head = list(islice(rows, HEAD))
    most_filled = max((quantify(cells) for _, cells in head), default=0)
    for position, (line, cells) in enumerate(head):
        filled, notes = quantify(cells), quantify(cell.startswith("#") for cell in cells)
        if filled > most_filled / 2 and notes <= filled / 2:
            below = chain(head[position + 1 :], rows)
            return Records(cells, line, _body(path, below, cells, delimiter), delimiter)
    raise no_products(path)


def no_products(path: Path) -> SquareError:
    return SquareError(f"{path} has no products; it needs a header, then a row for each product or variant")


def _body(path: Path, rows: Iterable[Record], header: list[str], delimiter: str) -> Iterator[Record]:
    """The rows padded to the header's width, without repeats of the header."""
    width = len(header)
    for line, cells in rows:
        if extra := next(filter(None, cells[width:]), None):
            raise SquareError(
                f"{path}, line {line}: {extra[:80]!r} is past the header's {width} columns; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        if cells != header:
            yield line, cells[:width] + [""] * (width - len(cells))


def _delimiter_score(head: str, delimiter: str) -> tuple[float, int]:
    """The share of the first rows that this delimiter cuts into equally many cells, and how many cells."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows = list(islice(filter(None, reader), HEAD))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count / len(rows), width) for width, count in widths.items()), default=(0, 0))

"""Gives each column a type. A column is read one way throughout, and nothing ambiguous is guessed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import compress
from typing import Any

from square.catalogue.reading import Sheet

_TRUE = ["true", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "waar"]
_FALSE = ["false", "no", "n", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee"]
_TRUTH = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
# These mean "no value" among numbers, dates and yes or no. Among words, they are words.
_MISSING = {"-", "–", "—", "n/a", "na", "#n/a", "#nv", "null", "none", "nan", "\\n"}
_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_DATES = ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d"]
_DATES += ["%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_CURRENCY = re.compile(r"\s?(?:[$€£¥₹₩₽₺]|EUR|USD|GBP|CHF)\s?")
_PLAIN = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
# By decimal mark. With a leading zero or more than 15 digits, which a float would round, it is an id.
_NUMBER = {
    mark: re.compile(
        rf"([-+]?)(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{other} \xa0\u202f'’]\d{{3}}){{1,4}}|(?=[{mark}]\d))"
        rf"(?:[{mark}](\d+))?([eE][-+]\d\d?)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d{1,5})?E\+[1-9]\d")
# How an export keeps Excel from dropping leading zeros.
_PROTECTED = re.compile(r'="(.*)"')

# What each distinct cell of a column stands for.
Reading = Mapping[str, Any]


@dataclass(frozen=True)
class Column:
    name: str
    # BOOLEAN, BIGINT, DOUBLE or VARCHAR. Dates are text, as YYYY-MM-DD.
    type: str
    values: list[Any]
    # Why a column that holds numbers is text.
    note: str = ""


def typed_columns(sheet: Sheet, path_column: str) -> list[Column]:
    # A row that names no file, such as one of units or totals, has no say in the types.
    named = sheet.cells[path_column]
    distinct = {
        name: list(filter(_has_value, dict.fromkeys(compress(cells, named))))
        for name, cells in sheet.cells.items()
        if name != path_column
    }
    numbers = {name: _readings(cells, _NUMBER, _number) for name, cells in distinct.items()}
    # Columns that can be read in only one way show the file's decimal mark.
    marks = {mark for readings in numbers.values() if len(readings) == 1 for mark in readings}
    columns = []
    for name, cells in sheet.cells.items():
        reading, note = None, ""
        if filled := distinct.get(name):
            reading = _typed(sheet, name, filled, numbers[name], marks)
            note = "" if reading else _why_text(sheet, name, filled)
        if reading is None:
            reading = {cell: _text(cell, name == path_column) for cell in set(cells)}
        kinds = set(map(type, reading.values()))
        kind = next((sql for python, sql in _TYPES.items() if python in kinds), "VARCHAR")
        columns.append(Column(name, kind, list(map(reading.get, cells)), note))
    return columns


_TYPES = {bool: "BOOLEAN", float: "DOUBLE", int: "BIGINT"}


def _has_value(cell: str) -> bool:
    return bool(cell) and cell.lower() not in _MISSING and not _SHEET_ERROR.fullmatch(cell)


def _text(cell: str, is_path: bool) -> str | None:
    cell = match[1] if (match := _PROTECTED.fullmatch(cell)) else cell
    # As a filter would be typed.
    return (cell if is_path else unicodedata.normalize("NFC", cell).replace("\xa0", " ")) or None


def _typed(
    sheet: Sheet, name: str, cells: list[str], numbers: dict[str, Reading], marks: set[str]
) -> Reading | None:
    if rounded := next(filter(_ROUNDED_ID.fullmatch, cells), None):
        raise sheet.mistake(name, rounded, "is an id that Excel rounded; format the column as Text")
    if numbers:
        if len({symbol.strip() for symbol in _CURRENCY.findall("\n".join(cells))}) > 1:
            return None
        if len(marks) == 1 and marks <= numbers.keys():
            return numbers[min(marks)]
        if cell := _ambiguous(numbers):
            whole, fraction = sorted((reading[cell] for reading in numbers.values()), key=abs, reverse=True)
            fix = f"write {whole} without a separator, or {fraction:.4f} with four decimals"
            raise sheet.mistake(name, cell, f"may be {whole} or {fraction}; {fix}")
        return next(iter(numbers.values()))
    if all(_number(".", cell) is not None or _number(",", cell) is not None for cell in cells):
        odd = min(([cell for cell in cells if _number(mark, cell) is None] for mark in _NUMBER), key=len)
        raise sheet.mistake(name, odd[0], "has another decimal mark than the rest; use one throughout")
    if all(cell.lower() in _TRUTH for cell in cells):
        return {cell: _TRUTH[cell.lower()] for cell in cells}
    dates = _readings(cells, _DATES, _date)
    if cell := _ambiguous(dates):
        raise sheet.mistake(name, cell, "may have the day or the month first; write dates as YYYY-MM-DD")
    return next(iter(dates.values()), None)


def _readings(cells: list[str], ways: Iterable[str], read: Callable[[str, str], Any]) -> dict[str, Reading]:
    """The cells' values, for each way that reads them all."""
    readings: dict[str, Reading] = {}
    for way in ways:
        values = {}
        for cell, value in zip(cells, map(partial(read, way), cells), strict=True):
            if value is None:
                break
            values[cell] = value
        else:
            readings[way] = values
    return readings


def _ambiguous(readings: dict[str, Reading]) -> str | None:
    first, *others = list(readings.values()) or [{}]
    return next((cell for other in others for cell in first if first[cell] != other[cell]), None)


def _number(mark: str, cell: str) -> int | float | None:
    cell = _CURRENCY.sub("", cell.translate(_PLAIN), 1)
    # Accounting writes -5 as (5) or 5-.
    if cell.endswith("-") or (cell.startswith("(") and cell.endswith(")")):
        cell = "-" + cell[:-1].removeprefix("(")
    match = _NUMBER[mark].fullmatch(cell)
    if not match:
        return None
    sign, whole, fraction, exponent = match.groups("")
    whole = sign + "".join(filter(str.isdigit, whole))
    return float(f"{whole}.{fraction}{exponent}") if fraction or exponent else int(whole)


def _date(layout: str, cell: str) -> str | None:
    try:
        return datetime.strptime(cell, layout).date().isoformat()
    except ValueError:
        return None


def _why_text(sheet: Sheet, name: str, cells: list[str]) -> str:
    def is_typed(cell: str) -> bool:
        return cell.lower() in _TRUTH or any(_number(mark, cell) is not None for mark in _NUMBER)

    if not any(map(is_typed, cells[:100])):
        return ""
    odd = next((cell for cell in cells if not is_typed(cell)), None)
    if odd is None:
        return f"{name} is text, as it mixes currencies, or numbers with yes and no"
    return f"{name} is text because of {sheet.place(name, odd)}"

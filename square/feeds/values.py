"""Infers each column's type. A column is read one way throughout, and nothing ambiguous is guessed."""

import math
import re
from dataclasses import dataclass
from itertools import compress

from babel.numbers import get_currency_precision

from square.feeds import readings
from square.feeds.cells import SAMPLE, Cells
from square.feeds.readings import NUMBER, ValueType
from square.feeds.variants import Variants

PRICE = re.compile(r"(?i)price|preis|prix|prezzo|precio|preço|prijs|cost|msrp")
_CODES = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "zł": "PLN", "Kč": "CZK"}
_CODES |= {"R$": "BRL", "US$": "USD"}
_ROUNDED_ID = r"\d([.,]\d{1,5})?E\+[1-9]\d"
_FRACTION = r"[.,](\d\d?|\d{4,})(\D|$)|\d[eE]"
# No number or date is longer.
_LONGEST = 64


@dataclass(frozen=True)
class TypedColumn:
    # SQL for its values. Dates are text in ISO's order, which a filter compares as dates.
    sql: str
    currency: str | None = None
    # Why a column that looks like numbers or dates is text, and whether that is because it is ambiguous.
    note: str = ""
    doubtful: bool = False
    # Whether it looks like dates, and could not be read as dates.
    undated: bool = False
    is_date: bool = False


def infer_types(variants: Variants) -> dict[str, TypedColumn]:
    """Each column as numbers, booleans or dates if all its cells allow that, and otherwise as text."""
    cells = variants.cells
    readings.define_macros(cells.db)
    about_pictures = (*variants.picture_columns, *variants.of_picture)
    others = {name: sql for name, sql in variants.columns.items() if name not in about_pictures}
    candidates = [_Column(cells, name, others[name], types) for name, types in _likely_types(cells, others)]
    conventions = _conventions(cells, candidates)
    columns = {name: TypedColumn(sql) for name, sql in variants.columns.items()}
    columns |= {name: TypedColumn(_clean_text(sql)) for name, sql in others.items()}
    return columns | {column.name: column.convert(conventions) for column in candidates}


def _clean_text(column: str) -> str:
    """SQL for text as a user would type it. An export writes ="007" so that Excel keeps the zeros."""
    unwrapped = f"""nullif(regexp_replace({column}, '^="(.*)"$', '\\1'), '')"""
    normalised = f"""nfc_normalize(if(starts_with({column}, '="'), {unwrapped}, {column}))"""
    cleaned = f"replace(replace({normalised}, chr(160), ' '), chr(13) || chr(10), chr(10))"
    is_plain = f"strlen({column}) = length({column}) AND NOT contains({column}, chr(13))"
    return f"if({is_plain} AND NOT starts_with({column}, '='), {column}, {cleaned})"


def _likely_types(cells: Cells, columns: dict[str, str]) -> list[tuple[str, list[ValueType]]]:
    """The columns in which some type reads half of the first cells, each with those types."""
    cells.db.execute("CREATE TABLE samples (number INTEGER, cell VARCHAR)")
    for number, column in enumerate(columns.values()):
        # A row that names no picture, such as one of units or totals, has no say in the types.
        cells.db.execute(f"""INSERT INTO samples SELECT {number}, left({column}, {_LONGEST}) FROM variants
            WHERE {column} IS NOT NULL AND pictured AND NOT is_missing({column}) LIMIT {SAMPLE}""")
    all_types = [*readings.PLAIN, readings.SERIAL, readings.ANY_DATES]
    tests = [f"2 * count(coalesce({', '.join(kind.readings.values())})) >= count(*)" for kind in all_types]
    query = f"SELECT number, {', '.join(tests)} FROM samples GROUP BY number".format(cell="cell")
    names, likely = list(columns), []
    for number, *passed in cells.db.execute(query).fetchall():
        if types := [kind for kind in readings.types_to_try(names[number]) if passed[all_types.index(kind)]]:
            likely.append((names[number], types))
    return likely


def _conventions(cells: Cells, columns: list["_Column"]) -> tuple[str, ...]:
    """The file's decimal mark and order of day and month, from the columns that fit only one format."""
    certain = [column.formats[0] for column in columns if len(column.formats) == 1]
    marks = [mark for mark in NUMBER.readings if mark in certain]
    if not marks and not cells.is_csv:
        marks = ["."]  # Other kinds of file hold real numbers.
    date_orders = [pattern[:3] for pattern in certain if pattern.startswith(("%d/", "%m/"))]
    return (*marks, *date_orders)


class _Column:
    """A column that may hold numbers, booleans or dates. Each distinct cell is examined once."""

    def __init__(self, cells: Cells, name: str, sql: str, types: list[ValueType]) -> None:
        self.cells, self.name, self.sql = cells, name, sql
        # `counts` says whether a cell has a say in the type.
        self.table = f"distinct_{sql}"
        distinct = f"SELECT {sql} AS cell, bool_or(pictured) AS pictured FROM variants GROUP BY cell"
        cells.db.execute(f"""CREATE TABLE {self.table} AS SELECT cell,
            pictured AND NOT is_missing(cell) AS counts FROM ({distinct}) WHERE cell IS NOT NULL""")
        self.type, self.formats, self.unreadable = self._best_type(types)

    def _best_type(self, types: list[ValueType]) -> tuple[ValueType, list[str], str]:
        """The first type with formats that read every cell; or else the nearest, and a cell that it fails."""
        fewest, nearest, example = math.inf, types[0], ""
        for kind in types:
            failed = [f"if({reading} IS NULL, cell, NULL)" for reading in kind.readings.values()]
            summaries = ", ".join(f"(count({cell}), min({cell}))" for cell in failed)
            query = f"SELECT {summaries} FROM {self.table} WHERE counts".format(cell="cell")
            failures = dict(zip(kind.readings, self.cells.db.execute(query).fetchone(), strict=True))
            if formats := [name for name, (count, _) in failures.items() if count == 0]:
                return kind, formats, ""
            for count, cell in failures.values():
                if count < fewest:
                    fewest, nearest, example = count, kind, cell
        return nearest, [], example

    def convert(self, conventions: tuple[str, ...]) -> TypedColumn:
        """The column in its type, or as text with a note of the reason."""
        if not self.formats:
            return self._left_as_text(self.unreadable)
        currency = None
        if self.type is NUMBER:
            if cell := self._find(f"contains(cell, 'E+') AND regexp_full_match(cell, '{_ROUNDED_ID}')"):
                return self._left_as_text(cell, "is an id that Excel rounded; format the column as Text")
            currencies = self._currencies()
            if len(currencies) > 1:
                cell = list(currencies.values())[1]
                return self._left_as_text(cell, "is in another currency than the rest; use one throughout")
            currency = next(iter(currencies), None)
            if currency and self._holds_codes(currency):
                return TypedColumn(_clean_text(self.sql))
        formats = [name for name in self.formats if name.startswith(conventions)] or self.formats
        reading, *others = (self.type.readings[name] for name in formats)
        disagree = " OR ".join(f"{reading} <> {other}" for other in others).format(cell="cell")
        if others and (cell := self._find(disagree)):
            if self.type is not NUMBER:
                problem = "may have the day or the month first; write dates as YYYY-MM-DD"
                return self._left_as_text(cell, problem)
            if not currency:
                problem = "may be thousands or a fraction; write no separator, or four decimals"
                return self._left_as_text(cell, problem)
            # Three digits after the mark are a fraction only in a currency that has thousandths.
            has_thousandths = get_currency_precision(currency) == 3
            reading = NUMBER.readings["." if ("." in cell) == has_thousandths else ","]
        return TypedColumn(self._cheapest_sql(reading), currency, is_date=self.type.kind == "date")

    def _find(self, condition: str) -> str | None:
        """A cell that meets the condition, if there is one."""
        query = f"SELECT min(cell) FROM {self.table} WHERE counts AND ({condition})"
        return self.cells.db.execute(query).fetchone()[0]

    def _left_as_text(self, cell: str, problem: str = "") -> TypedColumn:
        note = f"{self.name} is text because of {self.cells.place(self.name, cell)}"
        if problem:
            note += f", which {problem}"
        return TypedColumn(_clean_text(self.sql), None, note, bool(problem), undated=self.type.kind == "date")

    def _currencies(self) -> dict[str, str]:
        """Each currency in the column with a cell that has it, the most common first."""
        found = self.cells.db.execute(f"""SELECT currency(cell) AS symbol, min(cell) FROM {self.table}
            WHERE counts AND symbol IS NOT NULL GROUP BY symbol ORDER BY count(*) DESC""")
        return {_CODES.get(symbol, symbol): cell for symbol, cell in found.fetchall()}

    def _holds_codes(self, currency: str) -> bool:
        """TOP100 is a product's code, although TOP is a currency."""
        if not currency.isalpha() or PRICE.search(self.name):
            return False
        return not self._find(r"regexp_matches(cell, '[.,\pZ]')")

    def _cheapest_sql(self, reading: str) -> str:
        """The reading, or a shortcut that gives the same values. Numbers with no fraction become integers."""
        shortcuts = self.type.shortcuts
        checks = [f"bool_and({sql.format(cell='cell')} IS NOT DISTINCT FROM value)" for sql in shortcuts]
        no_fraction = (
            f"NOT bool_or(counts AND (value <> round(value) OR regexp_matches(cell, '{_FRACTION}')))"
        )
        checks.append(no_fraction if self.type is NUMBER else "false")
        values = f"SELECT *, {reading.format(cell='cell')} AS value FROM {self.table}"
        *agree, is_integer = self.cells.db.execute(f"SELECT {', '.join(checks)} FROM ({values})").fetchone()
        sql = next(compress(shortcuts, agree), reading).format(cell=self.sql)
        return f"try_cast({sql} AS BIGINT)" if is_integer else sql

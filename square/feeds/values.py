"""Gives each column a type. A column is read one way throughout, and nothing ambiguous is guessed."""

import re
from dataclasses import dataclass, field

from babel.numbers import get_currency_precision

from square.feeds import readings
from square.feeds.cells import SAMPLE
from square.feeds.readings import NUMBER, Family
from square.feeds.variants import Variants

_CODES = {"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "zł": "PLN", "Kč": "CZK"}
_CODES |= {"R$": "BRL", "US$": "USD"}
PRICE = re.compile(r"(?i)price|preis|prix|prezzo|precio|preço|prijs|cost|msrp")
_ROUNDED_ID = r"\d([.,]\d{1,5})?E\+[1-9]\d"
_FRACTION = r"[.,](\d\d?|\d{4,})(\D|$)|\d[eE]"
_ORDERS = ("%d/", "%m/")
# No number or date is longer.
_LONGEST = 64


@dataclass(frozen=True)
class Typed:
    """SQL for a column's values. Dates are text in ISO's order, which a filter compares as dates."""

    sql: str
    currency: str | None = None
    # Why a column that looks typed is text, and whether that is because it may be read in two ways.
    note: str = ""
    doubtful: bool = False
    # Whether it looks like dates, and could not be read as dates.
    undated: bool = False


@dataclass
class _Fit:
    """How a family of readings does on a whole column."""

    family: Family
    # The readings that read every cell. If there is none, a cell that the best of them cannot read.
    ways: list[str] = field(default_factory=list)
    odd: str | None = None


def typed(variants: Variants) -> dict[str, Typed]:
    db = variants.cells.db
    readings.define(db)
    plain = (*variants.picture_columns, *variants.of_picture)
    columns = {name: column for name, column in variants.columns.items() if name not in plain}
    fits = {name: _fit(variants, name, likely) for name, likely in _likely(variants, columns).items()}
    # Columns that can be read in only one way show the file's decimal mark. Other formats have true numbers.
    marks = {fit.ways[0] for fit in fits.values() if fit.family is NUMBER and len(fit.ways) == 1}
    marks = marks or (set() if variants.cells.is_csv else {"."})
    # Likewise, whether the day or the month comes first.
    marks |= {fit.ways[0][:3] for fit in fits.values() if len(fit.ways) == 1 and fit.ways[0][:3] in _ORDERS}
    found = {
        name: Typed(column if name in plain else _text(column)) for name, column in variants.columns.items()
    }
    return found | {name: _decided(variants, name, fit, marks) for name, fit in fits.items()}


def _text(column: str) -> str:
    """As a filter would be typed. An export writes ="007" to keep Excel from dropping the zeros."""
    protected = f"""nullif(regexp_replace({column}, '^="(.*)"$', '\\1'), '')"""
    bare = f"""nfc_normalize(if(starts_with({column}, '="'), {protected}, {column}))"""
    tidied = f"replace(replace({bare}, chr(160), ' '), chr(13) || chr(10), chr(10))"
    is_plain = f"strlen({column}) = length({column}) AND NOT contains({column}, chr(13))"
    return f"if({is_plain} AND NOT starts_with({column}, '='), {column}, {tidied})"


def _counted(column: str) -> str:
    # A row that names no picture, such as one of units or totals, has no say in the types.
    return f"pictured AND NOT is_missing({column})"


def _likely(variants: Variants, columns: dict[str, str]) -> dict[str, list[Family]]:
    """The families that read half of a column's first cells. Most columns have none, and cost no more."""
    db, names = variants.cells.db, list(columns)
    db.execute("CREATE TABLE samples (number INTEGER, cell VARCHAR)")
    for number, column in enumerate(columns.values()):
        db.execute(f"""INSERT INTO samples SELECT {number}, left({column}, {_LONGEST}) FROM variants
            WHERE {column} IS NOT NULL AND {_counted(column)} LIMIT {SAMPLE}""")
    every = list({id(family): family for family in (*readings.PLAIN, *readings.DATED)}.values())
    tests = [f"2 * count({_any(family)}) >= count(*)" for family in every]
    likely = {}
    for number, *passed in db.execute(
        f"SELECT number, {', '.join(tests)} FROM samples GROUP BY number"
    ).fetchall():
        if found := [family for family in readings.families(names[number]) if passed[every.index(family)]]:
            likely[names[number]] = found
    return likely


def _any(family: Family) -> str:
    return f"coalesce({', '.join(family.readings.values()).format(cell='cell')})"


def _distinct(variants: Variants, name: str) -> str:
    return f"distinct_{variants.columns[name]}"


def _fit(variants: Variants, name: str, likely: list[Family]) -> _Fit:
    """The first family that reads the whole column, or else the one that comes nearest."""
    db, column, table = variants.cells.db, variants.columns[name], _distinct(variants, name)
    cells = f"SELECT {column} AS cell, bool_or(pictured) AS pictured FROM variants GROUP BY cell"
    db.execute(f"""CREATE TABLE {table} AS
        SELECT cell, pictured AND NOT is_missing(cell) AS counts FROM ({cells}) WHERE cell IS NOT NULL""")
    misses = []
    for family in likely:
        odd = [f"list(cell) FILTER ({sql.format(cell='cell')} IS NULL)" for sql in family.readings.values()]
        counts = ", ".join(f"(coalesce(len({cells}), 0), list_min({cells}))" for cells in odd)
        found = db.execute(f"SELECT {counts} FROM {table} WHERE counts").fetchone()
        if ways := [way for way, (count, _) in zip(family.readings, found, strict=True) if not count]:
            return _Fit(family, ways)
        misses += [(count, cell, family) for count, cell in found]
    _, cell, family = min(misses, key=lambda miss: miss[0])
    return _Fit(family, odd=cell)


def _decided(variants: Variants, name: str, fit: _Fit, marks: set[str]) -> Typed:
    db, column, family = variants.cells.db, variants.columns[name], fit.family

    def first(condition: str) -> str | None:
        found = db.execute(
            f"SELECT min(cell) FROM {_distinct(variants, name)} WHERE counts AND ({condition})"
        )
        return found.fetchone()[0]

    def text(cell: str, problem: str = "") -> Typed:
        note = f"{name} is text because of {variants.cells.place(name, cell)}" + (
            problem and f", which {problem}"
        )
        return Typed(_text(column), note=note, doubtful=bool(problem), undated=family.kind == "date")

    if fit.odd is not None:
        return text(fit.odd)
    ways, currency = fit.ways, None
    if family is NUMBER:
        if cell := first(f"contains(cell, 'E+') AND regexp_full_match(cell, '{_ROUNDED_ID}')"):
            return text(cell, "is an id that Excel rounded; format the column as Text")
        symbols = f"SELECT currency(cell) AS symbol, min(cell) FROM {_distinct(variants, name)} WHERE counts"
        found = db.execute(
            f"{symbols} AND symbol IS NOT NULL GROUP BY symbol ORDER BY count(*) DESC"
        ).fetchall()
        currencies = {_CODES.get(symbol, symbol): cell for symbol, cell in found}
        if len(currencies) > 1:
            return text(
                list(currencies.values())[1], "is in another currency than the rest; use one throughout"
            )
        currency = next(iter(currencies), None)
        # TOP100 is a code, although TOP is a currency.
        if (
            currency
            and currency.isalpha()
            and not PRICE.search(name)
            and not first(r"regexp_matches(cell, '[.,\pZ]')")
        ):
            return Typed(_text(column))
    ways = [way for way in ways if way[:3] in marks] or ways
    chosen, *others = (family.readings[way].format(cell="cell") for way in ways)
    if others and (cell := first(" OR ".join(f"{chosen} <> {other}" for other in others))):
        if family is not NUMBER:
            return text(cell, "may have the day or the month first; write dates as YYYY-MM-DD")
        if not currency:
            return text(cell, "may be thousands or a fraction; write no separator, or four decimals")
        # Three digits after the mark are a fraction only in a currency that has thousandths.
        ways = ["." if ("." in cell) == (get_currency_precision(currency) == 3) else ","]
    return _converted(variants, name, family, family.readings[ways[0]], currency)


def _converted(variants: Variants, name: str, family: Family, reading: str, currency: str | None) -> Typed:
    agree = [
        f"bool_and({shortcut} IS NOT DISTINCT FROM value)".format(cell="cell")
        for shortcut in family.shortcuts
    ]
    whole = f"NOT bool_or(counts AND (value <> round(value) OR regexp_matches(cell, '{_FRACTION}')))"
    *agreeing, is_whole = variants.cells.db.execute(
        f"SELECT {', '.join([*agree, whole if family is NUMBER else 'false'])}"
        f" FROM (SELECT *, {reading.format(cell='cell')} AS value FROM {_distinct(variants, name)})"
    ).fetchone()
    sql = next(
        (shortcut for shortcut, agrees in zip(family.shortcuts, agreeing, strict=True) if agrees), reading
    )
    sql = sql.format(cell=variants.columns[name])
    return Typed(f"try_cast({sql} AS BIGINT)" if is_whole else sql, currency)

"""The types that a column may have, and the SQL that reads a cell as each: number, boolean or date."""

import re
from dataclasses import dataclass
from typing import Any

from babel.numbers import list_currencies

from square.feeds.sql import ISO_DATE, literal

_TRUE = ("true", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "waar")
_FALSE = ("false", "no", "n", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee")
# These mean "no value" among numbers, dates and yes or no. Among words, they are words.
_MISSING = ("-", "–", "—", "n/a", "na", "#n/a", "#nv", "null", "none", "nan", "\\n")
_DATE_FORMATS = ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d"]
_DATE_FORMATS += ["%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_SHORT_DATE_FORMATS = ["%d.%m.%y", "%d/%m/%y", "%m/%d/%y"]
_DATE_HEADING = re.compile(
    r"(?i:(\b|_)(date|datum|fecha|added|created|updated|modified|released?|published|launch(ed)?|expir[a-z]+"
    r"|since|until|available)(\b|_)|datum$|[ _](at|on)$)|[a-z](At|On|Date)$"
)


@dataclass(frozen=True)
class ValueType:
    """A type, and the ways to read a cell as it. If several of them read a whole column, they must agree."""

    kind: str
    # For each format, such as a decimal mark or a date's layout, SQL with the placeholder {cell}.
    readings: dict[str, str]
    # Cheaper SQL, which serves if it gives the same value for every cell.
    shortcuts: tuple[str, ...] = ()


def _date_type(layouts: list[str]) -> ValueType:
    return ValueType("date", {layout: f"as_date({{cell}}, '{layout}')" for layout in layouts})


INTEGER = ValueType("whole", {"": "as_integer({cell})"}, ("try_cast({cell} AS BIGINT)",))
NUMBER = ValueType(
    "number",
    {".": "with_point(without_currency({cell}))", ",": "with_comma(without_currency({cell}))"},
    ("try_cast({cell} AS DOUBLE)", "try_cast(split_part({cell}, ' ', 1) AS DOUBLE)"),
)
BOOLEAN = ValueType("truth", {"": "as_boolean({cell})"}, ("try_cast({cell} AS BOOLEAN)",))
ISO = ValueType("date", {"": "as_iso({cell})"}, ("{cell}",))
SERIAL = ValueType("date", {"": "coalesce(as_serial({cell}), as_iso({cell}))"})
DATES, ANY_DATES = _date_type(_DATE_FORMATS), _date_type(_DATE_FORMATS + _SHORT_DATE_FORMATS)
# The types in the order in which they are tried: under most headings, and under one that suggests a date.
# Only the heading tells the dates 45322 and 10/12/14 from a number and a size.
PLAIN = (INTEGER, NUMBER, BOOLEAN, ISO, DATES)
DATED = (SERIAL, INTEGER, NUMBER, BOOLEAN, ISO, ANY_DATES)


def types_to_try(heading: str) -> tuple[ValueType, ...]:
    return DATED if _DATE_HEADING.search(heading) else PLAIN


def define_macros(db: Any) -> None:
    """Creates the macros that the readings use. Each gives NULL for a cell that it cannot read."""
    codes = "|".join(sorted(list_currencies()))
    currency = literal(rf"\pZ?(?:(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\p{{Sc}}|zł|Kč|kr\.?|{codes})\pZ?")
    db.execute(rf"""
        CREATE MACRO is_missing(cell) AS strlen(cell) < 12 AND (lower(cell) IN {_sql_list(_MISSING)}
            OR (cell LIKE '#%' AND regexp_full_match(cell, '#[A-Z/0]+[!?]')));
        CREATE MACRO currency(cell) AS nullif(trim(regexp_extract(cell, {currency})), '');
        -- Accounting writes -5 as (5) or 5-.
        CREATE MACRO without_currency(cell) AS regexp_replace(
            regexp_replace(translate(cell, '０１２３４５６７８９．，－−', '0123456789.,--'), {currency}, ''),
            '^\((.*)\)$|^(.*)-$', '-\1\2');
        CREATE MACRO with_point(cell) AS {_number_sql(".", ",")};
        CREATE MACRO with_comma(cell) AS {_number_sql(",", ".")};
        CREATE MACRO as_integer(cell) AS if(
            strlen(cell) <= 15 AND try_cast(cell AS BIGINT)::VARCHAR = cell, try_cast(cell AS BIGINT), NULL);
        CREATE MACRO as_boolean(cell) AS CASE WHEN lower(cell) IN {_sql_list(_TRUE)} THEN true
            WHEN lower(cell) IN {_sql_list(_FALSE)} THEN false END;
        CREATE MACRO as_iso(cell) AS if(regexp_matches(cell, '{ISO_DATE}'), cell, NULL);
        CREATE MACRO day_in(cell, layout) AS
            strftime(try_strptime(regexp_replace(cell, ',? \d\d?:\d\d.*', ''), layout), '%Y-%m-%d');
        CREATE MACRO time_in(cell) AS strftime(try_strptime(
            regexp_extract(cell, '\d\d?:\d\d(:\d\d)?( [AaPp][Mm])?'),
            ['%H:%M', '%H:%M:%S', '%I:%M %p', '%I:%M:%S %p']), ' %H:%M:%S');
        -- %Y also takes a year of two digits, and gives one before 1000.
        CREATE MACRO as_date(cell, layout) AS coalesce(
            as_iso(cell),
            nullif(regexp_extract(day_in(cell, layout), '^[12].*'), '') || coalesce(time_in(cell), ''));
        -- Excel counts days. These are the years 1954 to 2119.
        CREATE MACRO moment_of(days) AS TIMESTAMP '1899-12-30' + to_seconds(round(86400 * days));
        CREATE MACRO as_serial(cell) AS if(
            regexp_full_match(cell, '[2-7]\d{{4}}([.,]\d+)?'),
            replace(moment_of(replace(cell, ',', '.')::DOUBLE)::VARCHAR, ' 00:00:00', ''), NULL);
    """)


def _number_sql(decimal_mark: str, thousands_mark: str) -> str:
    """SQL that reads `cell` as a number. A leading zero or more than 15 digits make it an id instead."""
    separator = rf"[{thousands_mark}\pZ'’]"
    in_thousands = rf"[1-9]\d{{0,2}}({separator}\d{{3}}){{1,4}}"
    in_lakhs = r"[1-9]\d?(,\d\d){1,3},\d{3}"
    integer, fraction = rf"(0|[1-9]\d{{0,14}}|{in_thousands}|{in_lakhs})", rf"[{decimal_mark}]\d+"
    pattern = literal(rf"[-+]?({integer}({fraction})?|{fraction})([eE][-+]\d\d?)?")
    digits = f"replace(regexp_replace(cell, {literal(separator)}, '', 'g'), '{decimal_mark}', '.')"
    return f"if(regexp_full_match(cell, {pattern}), try_cast({digits} AS DOUBLE), NULL)"


def _sql_list(words: tuple[str, ...]) -> str:
    return f"({', '.join(map(literal, words))})"

"""The ways to read a cell: as a number, as yes or no, or as a date. Each is SQL about `{cell}`."""

import re
from dataclasses import dataclass
from typing import Any

from babel.numbers import list_currencies

from square.feeds.sql import ISO_DATE, literal

_TRUE = ("true", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "waar")
_FALSE = ("false", "no", "n", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee")
# These mean "no value" among numbers, dates and yes or no. Among words, they are words.
_MISSING = ("-", "–", "—", "n/a", "na", "#n/a", "#nv", "null", "none", "nan", "\\n")
_DATES = ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y-%m-%d"]
_DATES += ["%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_SHORT_DATES = ["%d.%m.%y", "%d/%m/%y", "%m/%d/%y"]
_DATED = re.compile(
    r"(?i:(\b|_)(date|datum|fecha|added|created|updated|modified|released?|published|launch(ed)?|expir[a-z]+"
    r"|since|until|available)(\b|_)|datum$|[ _](at|on)$)|[a-z](At|On|Date)$"
)


@dataclass(frozen=True)
class Family:
    """Readings that give one type. If several of them read a whole column, they must agree."""

    kind: str
    readings: dict[str, str]
    # Cheaper SQL, which serves if it gives the same value for every cell.
    shortcuts: tuple[str, ...] = ()


def _dates(layouts: list[str]) -> Family:
    return Family("date", {layout: f"as_date({{cell}}, '{layout}')" for layout in layouts})


WHOLE = Family("whole", {"": "as_whole({cell})"}, ("try_cast({cell} AS BIGINT)",))
NUMBER = Family(
    "number",
    {".": "with_point(bare({cell}))", ",": "with_comma(bare({cell}))"},
    ("try_cast({cell} AS DOUBLE)", "try_cast(split_part({cell}, ' ', 1) AS DOUBLE)"),
)
TRUTH = Family("truth", {"": "as_truth({cell})"}, ("try_cast({cell} AS BOOLEAN)",))
ISO = Family("date", {"": "as_iso({cell})"}, ("{cell}",))
SERIAL = Family("date", {"": "coalesce(as_serial({cell}), as_iso({cell}))"})
DATES, ANY_DATES = _dates(_DATES), _dates(_DATES + _SHORT_DATES)
# The order in which they are tried. Only its heading tells 45322 or 10/12/14 from a number or a size.
PLAIN, DATED = (WHOLE, NUMBER, TRUTH, ISO, DATES), (SERIAL, WHOLE, NUMBER, TRUTH, ISO, ANY_DATES)


def families(heading: str) -> tuple[Family, ...]:
    return DATED if _DATED.search(heading) else PLAIN


def define(db: Any) -> None:
    """The macros that the readings use. Each gives NULL for a cell that it cannot read."""
    codes = "|".join(sorted(list_currencies()))
    currency = literal(rf"\pZ?(?:(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\p{{Sc}}|zł|Kč|kr\.?|{codes})\pZ?")
    db.execute(rf"""
        CREATE MACRO is_missing(cell) AS strlen(cell) < 12 AND (lower(cell) IN {_listed(_MISSING)}
            OR (cell LIKE '#%' AND regexp_full_match(cell, '#[A-Z/0]+[!?]')));
        CREATE MACRO currency(cell) AS nullif(trim(regexp_extract(cell, {currency})), '');
        -- Accounting writes -5 as (5) or 5-.
        CREATE MACRO bare(cell) AS regexp_replace(
            regexp_replace(translate(cell, '０１２３４５６７８９．，－−', '0123456789.,--'), {currency}, ''),
            '^\((.*)\)$|^(.*)-$', '-\1\2');
        CREATE MACRO with_point(cell) AS {_number(".", ",")};
        CREATE MACRO with_comma(cell) AS {_number(",", ".")};
        CREATE MACRO as_whole(cell) AS if(
            strlen(cell) <= 15 AND try_cast(cell AS BIGINT)::VARCHAR = cell, try_cast(cell AS BIGINT), NULL);
        CREATE MACRO as_truth(cell) AS CASE WHEN lower(cell) IN {_listed(_TRUE)} THEN true
            WHEN lower(cell) IN {_listed(_FALSE)} THEN false END;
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


def _number(mark: str, other: str) -> str:
    """With a leading zero or more than 15 digits, which a float would round, it is an id."""
    between = rf"[{other}\pZ'’]"
    in_thousands, in_lakhs = rf"[1-9]\d{{0,2}}({between}\d{{3}}){{1,4}}", r"[1-9]\d?(,\d\d){1,3},\d{3}"
    whole = rf"(0|[1-9]\d{{0,14}}|{in_thousands}|{in_lakhs})"
    pattern = literal(rf"[-+]?({whole}([{mark}]\d+)?|[{mark}]\d+)([eE][-+]\d\d?)?")
    digits = f"replace(regexp_replace(cell, {literal(between)}, '', 'g'), '{mark}', '.')"
    return f"if(regexp_full_match(cell, {pattern}), try_cast({digits} AS DOUBLE), NULL)"


def _listed(words: tuple[str, ...]) -> str:
    return f"({', '.join(map(literal, words))})"

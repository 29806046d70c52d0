"""What a folder can be filtered by: a facet for each column whose values are worth choosing from."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from square.catalogue.selection import Selection
from square.dependencies import how_to_install
from square.facts.table import SEPARATOR, Facts
from square.web.schemas import Facet, FacetKind

if TYPE_CHECKING:
    from square.catalogue.table import Table

MAX_FACETS = 24
# A column with more values than this, or with longer ones, is left to SQL.
MAX_VALUES, MAX_LENGTH = 200, 60

_SIZE = re.compile(r"(?i)(.*[ _])?(size|größe|taille|talla|taglia|maat)")
_COLOUR = re.compile(r"(?i)(.*[ _])?(colou?r|farbe|couleur|colore|kleur|cor)")
_STOCK = re.compile(r"(?i)in[ _]?stock")
# Columns that name things or hold an export's own bookkeeping.
_TECHNICAL = re.compile(
    r"(?i)(\b|_)(id|sku|gtin|ean|mpn|barcode|handle|product|parent|position|option\d"
    r"|images?|file|path|url|link|src)(\b|_(?!type))"
)
# A product that comes in any size may list them all in one cell. The page splits cells the same way.
_SEPARATOR = re.compile(r", |[;|]")
_LETTER_SIZES = [
    "XXS",
    "XS",
    "S",
    "SMALL",
    "M",
    "MEDIUM",
    "L",
    "LARGE",
    "XL",
    "XXL",
    "2XL",
    "XXXL",
    "3XL",
    "4XL",
]


def why_no_filters() -> str:
    """Empty where filters work. They need DuckDB, which the light install lacks."""
    return "" if find_spec("duckdb") else how_to_install("duckdb")


def facets(selection: Selection) -> list[Facet]:
    """The catalogue's, and then the photos' own. The most useful come first."""
    if why_no_filters():
        return []
    of_photos = list(_photo_facets(selection.facts))
    if selection.catalogue is None:
        return of_photos
    table = selection.catalogue.table
    # A catalogue's column hides a photo's of the same name.
    hidden = {name.lower() for name in table.columns}
    return [*_catalogue_facets(table), *(facet for facet in of_photos if facet.column not in hidden)]


def _photo_facets(facts: Facts) -> Iterator[Facet]:
    days = facts["taken"][~np.isnat(facts["taken"])].astype("M8[D]")
    if len(days):
        yield Facet(
            column="taken", label="Date", kind=FacetKind.DATES, low=str(days.min()), high=str(days.max())
        )
    cameras, counts = np.unique(facts["camera"][facts["camera"] != b""], return_counts=True)
    if len(cameras):
        most_used = cameras[np.argsort(-counts)[:MAX_VALUES]]
        names = _in_order(camera.decode(errors="ignore") for camera in most_used)
        yield Facet(column="camera", label="Camera", kind=FacetKind.CHOICE, values=names)
    if (facts["rating"] > 0).any():
        yield Facet(column="rating", label="Stars", kind=FacetKind.STARS)
    keywords = Counter(keyword for text in facts["keywords"] if text for keyword in text.split(SEPARATOR))
    if keywords:
        names = _in_order(keyword for keyword, _ in keywords.most_common(MAX_VALUES))
        yield Facet(column="keywords", label="Keywords", kind=FacetKind.LIST, values=names)


@lru_cache(1)
def _catalogue_facets(table: "Table") -> list[Facet]:
    found: list[Facet] = []
    with table.cursor() as db:
        types = {name: kind for name, kind, *_ in db.execute("DESCRIBE catalogue").fetchall()}
        usual = [table.price] if table.price else []
        usual += [name for pattern in (_SIZE, _COLOUR, _STOCK) for name in types if pattern.fullmatch(name)]
        others = [name for name in types if name != table.title and not _TECHNICAL.search(name)]
        for column in dict.fromkeys([*usual, *others]):
            if facet := _column_facet(db, column, types[column]):
                found.append(facet)
            if len(found) == MAX_FACETS:
                break
    return found


def _column_facet(db: Any, column: str, sql_type: str) -> Facet | None:
    from square.feeds.sql import ISO_DATE, quoted

    name, words = quoted(column), column.replace("_", " ")
    named: dict[str, Any] = {"column": column, "label": words[:1].upper() + words[1:]}
    text = f"{name}::VARCHAR"
    low, high, longest, is_dates, has_gaps = db.execute(
        f"SELECT min({name}), max({name}), max(length({text})), bool_and(regexp_matches({text}, ?)),"
        f" count({name}) < count(*) - 1 FROM catalogue",  # The catalogue ends with one empty row.
        [ISO_DATE],
    ).fetchone()
    if low is None or (low == high and not has_gaps):
        return None
    is_option = bool(_SIZE.fullmatch(column) or _COLOUR.fullmatch(column))
    if sql_type == "BOOLEAN":
        return Facet(**named, kind=FacetKind.CHOICE, values=["true", "false"])
    if is_dates:
        return Facet(**named, kind=FacetKind.DATES, low=low[:10], high=high[:10])
    if sql_type != "VARCHAR" and not is_option:
        return Facet(**named, kind=FacetKind.NUMBERS, low=_written(low), high=_written(high))
    if longest > MAX_LENGTH and not is_option:
        return None

    query = f"SELECT {name} FROM catalogue WHERE {name} IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, 1"
    cells = [_written(cell) for (cell,) in db.execute(f"{query} LIMIT {MAX_VALUES + 1}").fetchall()]
    if is_option and any(map(_SEPARATOR.search, cells)):
        parts = (part.strip() for cell in cells for part in _SEPARATOR.split(cell))
        return Facet(**named, kind=FacetKind.LIST, values=_in_order(filter(None, parts)))
    if len(cells) > MAX_VALUES and not is_option:
        return None
    return Facet(**named, kind=FacetKind.CHOICE, values=_in_order(cells[:MAX_VALUES]))


def _written(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _in_order(values: Iterable[str]) -> list[str]:
    """S before M, 9 before 10, and the rest by the alphabet."""

    def key(value: str) -> tuple[int, str]:
        if value.upper() in _LETTER_SIZES:
            return _LETTER_SIZES.index(value.upper()), value
        return len(_LETTER_SIZES), re.sub(r"\d+", lambda digits: digits[0].zfill(12), value.casefold())

    return sorted(set(values), key=key)

"""Turns a file's rows into variants, each with all its columns and all its pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from square.errors import SquareError
from square.feeds.cells import Cells, key_of, read_cells
from square.feeds.pictures import listed, picture_columns, unversioned
from square.feeds.platforms import PLATFORMS, Layout
from square.feeds.sql import NO_PICTURES, find_column, literal

# The keys of the columns that hold an id of a product or a variant.
IDS = ("id", "sku", "handle", "urlhandle", "handleid", "variantsku", "productid", "itemid", "product")
MAX_OPTIONS = 50
_COLOUR = "(?i)colou?r|farbe|couleur|kleur|^cor$|färg|farve|kolor"
_SIZE = "(?i)size|grö(ß|ss)e|taille|talla|taglia|maat|length|width"


@dataclass(frozen=True)
class Variants:
    """The table or view `variants`: `pictures`, `pictured`, its product's `ids`, and `columns`, as text."""

    cells: Cells
    columns: dict[str, str]
    # The headings of the columns that name pictures.
    picture_columns: list[str]
    platform: str = ""
    products: int | None = None
    # These columns hold a list, with a value for each of `pictures`.
    of_picture: list[str] = field(default_factory=list)
    base_url: str = ""

    def pictures(self) -> Iterator[str]:
        """Every name, as often as it is used."""
        found = self.cells.db.cursor().execute("SELECT unnest(pictures) FROM variants")
        while rows := found.fetchmany(2048):
            yield from (name for (name,) in rows)


@contextmanager
def read_variants(
    path: Path, path_column: str | None = None, remembered: str | None = None
) -> Iterator[Variants]:
    """Only `path_column` names pictures, unless it is a platform's own. A `remembered` one may be gone."""
    with read_cells(path) as cells:
        path_column = path_column or (remembered if remembered in cells.columns else None)
        named = [find_column(path_column, list(cells.columns))] if path_column else []
        layout = next(filter(None, (platform(cells) for platform in PLATFORMS)), None)
        used = set(re.findall(r"\bc\d+\b", layout.own + layout.further + layout.shared)) if layout else set()
        theirs = [name for name, column in cells.columns.items() if column in used]
        if layout and set(named) <= set(theirs) and _is_filled(cells, used):
            yield _of_products(cells, layout, theirs)
        else:
            yield one_for_each_row(cells, named or picture_columns(cells.samples()))


def _is_filled(cells: Cells, columns: set[str]) -> bool:
    return bool(
        cells.db.execute(f"FROM cells WHERE coalesce({', '.join(columns)}) IS NOT NULL LIMIT 1").fetchall()
    )


def one_for_each_row(cells: Cells, named: list[str]) -> Variants:
    if not named:
        raise SquareError(
            f"cannot tell which column of {cells.path} names the images; "
            f"give --path-column one of {', '.join(cells.columns)}"
        )
    pictures = " || ".join(listed(cells.columns[name]) for name in named)
    pictured = f"coalesce({', '.join(cells.columns[name] for name in named)}) IS NOT NULL"
    cells.db.execute(f"""CREATE VIEW variants AS
        SELECT {pictures} AS pictures, {pictured} AS pictured, {NO_PICTURES} AS ids, * FROM cells""")
    return Variants(cells, cells.columns, named)


def _of_products(cells: Cells, layout: Layout, named: list[str]) -> Variants:
    db = cells.db
    _find_variants(cells, layout)
    _find_pictures(cells, layout)
    values = {
        name: f"v.{column}"
        if re.match(layout.not_inherited, key_of(name))
        else f"coalesce(v.{column}, p.{column})"
        for name, column in cells.columns.items()
    }
    values |= {name: value for key, value in layout.corrected.items() if (name := cells.heading(key))}
    values |= {name: f"shown.{cells.columns[name]}" for name in layout.of_picture}
    taken = {name.lower() for name in values}
    added = layout.added | {"product": "kept.product"}
    options = {name: _option(name) for name in _option_names(cells) if name.lower() not in added}
    values |= {name: value for name, value in (options | added).items() if name.lower() not in taken}
    ids = ", ".join(["kept.product", *(cells.column(key, of="p") for key in IDS if cells.heading(key))])
    db.execute(f"""CREATE TABLE variants AS SELECT coalesce(shown.pictures, []) AS pictures,
            shown.row IS NOT NULL AS pictured, [{ids}] AS ids,
            {", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))}
        FROM kept JOIN cells v ON v.rowid = kept.row LEFT JOIN cells p ON p.rowid = kept.head
        LEFT JOIN shown USING (row) ORDER BY kept.row""")
    (products,) = db.execute("SELECT count(DISTINCT product) FROM kept").fetchone()
    columns = {name: f"c{n}" for n, name in enumerate(values)}
    return Variants(cells, columns, named, layout.name, products, list(layout.of_picture), layout.base_url)


def _find_variants(cells: Cells, layout: Layout) -> None:
    """Makes `roles`, for every row, and `kept`, for the variants. A product with none is its own variant."""
    cells.db.execute(f"""
        CREATE TABLE roles AS SELECT v.rowid AS row, coalesce({layout.product}, 'row ' || v.rowid) AS product,
            coalesce({layout.heads}, false) AS heads, coalesce({layout.varies}, false) AS varies,
            {layout.own} AS own, {layout.further} AS further, {layout.shared} AS shared
        FROM cells v {layout.joins};

        CREATE TABLE kept AS
        WITH products AS (
            SELECT product, min(row) FILTER (heads) AS head, bool_or(varies) AS varied
            FROM roles GROUP BY product
        ), optioned AS (
            SELECT roles.row, roles.product, products.head,
                list_filter({layout.options}, lambda one: one.name || one.value IS NOT NULL) AS options
            FROM roles JOIN products USING (product) JOIN cells v ON v.rowid = roles.row
            LEFT JOIN cells p ON p.rowid = products.head {layout.joins}
            WHERE varies OR (heads AND NOT varied)
        )
        -- Variants look alike if they have the same colour or, with no colour, differ only in size.
        SELECT *, coalesce(
            list_filter(options, lambda one: regexp_matches(one.name, '{_COLOUR}'))[1].value,
            list_filter(options, lambda one: NOT regexp_matches(one.name, '{_SIZE}'))::VARCHAR
        ) AS look FROM optioned""")


def _find_pictures(cells: Cells, layout: Layout) -> None:
    """Makes `shown`: each variant's own pictures or a look-alike's, then those that are no variant's own."""
    described = [cells.columns[name] for name in layout.of_picture]
    lists = [
        f"list(try_cast(source.{column} AS {kind}) ORDER BY place) AS {column}"
        for column, kind in zip(described, layout.of_picture.values(), strict=True)
    ]
    # The first of them is the picture's name, which a variant's own picture has too.
    lists[:1] = [f"list(picture ORDER BY place) AS {column}" for column in described[:1]]
    for kind in ("own", "further", "shared"):
        each = f"SELECT row, product, unnest({kind}) AS picture, generate_subscripts({kind}, 1) AS n"
        cells.db.execute(f"""CREATE TABLE {kind}_pictures AS
            SELECT *, {unversioned("picture")} AS plain FROM ({each} FROM roles)""")
    cells.db.execute(f"""CREATE TABLE shown AS
        WITH borrowed AS (
            SELECT product, look, picture, plain, min(row) AS source
            FROM own_pictures JOIN kept USING (row, product) GROUP BY ALL
        ), links AS (
            SELECT row, product, picture, plain, (0, row, n) AS place FROM own_pictures
            UNION ALL SELECT row, product, picture, plain, (1, source, 0)
                FROM kept ANTI JOIN own_pictures USING (row) JOIN borrowed USING (product, look)
            UNION ALL SELECT row, product, picture, plain, (2, row, n)
                FROM further_pictures ANTI JOIN own_pictures USING (product, plain)
            UNION ALL SELECT kept.row, product, picture, plain, (3, gallery.row, n)
                FROM shared_pictures gallery ANTI JOIN own_pictures USING (product, plain)
                JOIN kept USING (product)
        ), sources AS (
            SELECT product, plain, min(row) AS source_row FROM shared_pictures GROUP BY ALL
        )
        SELECT {", ".join(["row", "list(picture ORDER BY place) AS pictures", *lists])}
        FROM (SELECT row, product, picture, plain, min(place) AS place FROM links GROUP BY ALL)
        LEFT JOIN sources USING (product, plain) LEFT JOIN cells source ON source.rowid = source_row
        GROUP BY row""")


def _option_names(cells: Cells) -> list[str]:
    """The commonest, each in its commonest spelling."""
    found = cells.db.execute(f"""SELECT mode(one.name) AS name FROM (SELECT unnest(options) AS one FROM kept)
        GROUP BY {_spelt("one.name")} ORDER BY count(*) DESC, name LIMIT {MAX_OPTIONS}""")
    return [name for (name,) in found.fetchall()]


def _option(name: str) -> str:
    return f"list_filter(kept.options, lambda one: {_spelt('one.name')} = {_spelt(literal(name))})[1].value"


def _spelt(name: str) -> str:
    return f"replace(lower({name}), 'colour', 'color')"

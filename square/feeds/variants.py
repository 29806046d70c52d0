"""Turns a file's rows into variants, each with all its columns and all its pictures."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from square.errors import SquareError
from square.feeds.cells import Cells, heading_key, read_cells
from square.feeds.pictures import picture_columns, picture_list, without_version
from square.feeds.platforms import PLATFORMS, Layout
from square.feeds.sql import NO_PICTURES, find_column, has_rows, literal

# The keys of the columns that hold an id of a product or a variant.
IDS = ("id", "sku", "handle", "urlhandle", "handleid", "variantsku", "productid", "itemid", "product")
MAX_OPTIONS = 50
_COLOUR = "(?i)colou?r|farbe|couleur|kleur|^cor$|färg|farve|kolor"
_SIZE = "(?i)size|grö(ß|ss)e|taille|talla|taglia|maat|length|width"


@dataclass(frozen=True)
class Variants:
    """Describes the DuckDB table `variants`, which has a row for each variant.

    Beside `columns`, as text, a row has its `pictures`, `pictured` (whether it has any) and product `ids`.
    """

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
        """Every picture's name, as often as it is used."""
        found = self.cells.db.cursor().execute("SELECT unnest(pictures) FROM variants")
        while rows := found.fetchmany(2048):
            yield from (name for (name,) in rows)


@contextmanager
def read_variants(
    path: Path, path_column: str | None = None, remembered: str | None = None
) -> Iterator[Variants]:
    """Reads the file by its platform's layout if it has one, and otherwise as one variant for each row.

    `path_column` names the pictures' column. Without it, the `remembered` one does, if it is still there.
    """
    with read_cells(path) as cells:
        if not path_column and remembered in cells.columns:
            path_column = remembered
        chosen = [find_column(path_column, list(cells.columns))] if path_column else []
        layout = next(filter(None, (platform(cells) for platform in PLATFORMS)), None)
        in_layout = _picture_headings(cells, layout) if layout else []
        if layout and set(chosen) <= set(in_layout) and _has_any_cell(cells, in_layout):
            yield _variants_from_products(cells, layout, in_layout)
        else:
            yield variants_from_rows(cells, chosen or picture_columns(cells.samples()))


def _picture_headings(cells: Cells, layout: Layout) -> list[str]:
    """The headings of the columns from which the layout takes pictures."""
    used = re.findall(r"\bc\d+\b", layout.own + layout.further + layout.shared)
    return [name for name, column in cells.columns.items() if column in used]


def _has_any_cell(cells: Cells, headings: list[str]) -> bool:
    columns = ", ".join(cells.columns[name] for name in headings)
    return has_rows(cells.db, f"FROM cells WHERE coalesce({columns}) IS NOT NULL")


def variants_from_rows(cells: Cells, named: list[str]) -> Variants:
    """Each row is one variant, with the pictures in the `named` columns."""
    if not named:
        raise SquareError(
            f"cannot tell which column of {cells.path} names the images; "
            f"give --path-column one of {', '.join(cells.columns)}"
        )
    pictures = " || ".join(picture_list(cells.columns[name]) for name in named)
    pictured = f"coalesce({', '.join(cells.columns[name] for name in named)}) IS NOT NULL"
    cells.db.execute(f"""CREATE VIEW variants AS
        SELECT {pictures} AS pictures, {pictured} AS pictured, {NO_PICTURES} AS ids, * FROM cells""")
    return Variants(cells, cells.columns, named)


def _variants_from_products(cells: Cells, layout: Layout, named: list[str]) -> Variants:
    _create_variant_tables(cells, layout)
    _create_picture_table(cells, layout)
    values = _variant_values(cells, layout)
    ids = ", ".join(["kept.product", *(cells.column(key, of="p") for key in IDS if cells.heading(key))])
    cells.db.execute(f"""CREATE TABLE variants AS SELECT coalesce(shown.pictures, []) AS pictures,
            shown.row IS NOT NULL AS pictured, [{ids}] AS ids,
            {", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))}
        FROM kept JOIN cells v ON v.rowid = kept.row LEFT JOIN cells p ON p.rowid = kept.head
        LEFT JOIN shown USING (row) ORDER BY kept.row""")
    (products,) = cells.db.execute("SELECT count(DISTINCT product) FROM kept").fetchone()
    columns = {name: f"c{n}" for n, name in enumerate(values)}
    return Variants(cells, columns, named, layout.name, products, list(layout.of_picture), layout.base_url)


def _variant_values(cells: Cells, layout: Layout) -> dict[str, str]:
    """SQL for each column of a variant, from its own row `v` and its product's row `p`."""
    values = {}
    for name, column in cells.columns.items():
        inherited = not re.match(layout.not_inherited, heading_key(name))
        values[name] = f"coalesce(v.{column}, p.{column})" if inherited else f"v.{column}"
    values |= {heading: sql for key, sql in layout.corrected.items() if (heading := cells.heading(key))}
    values |= {name: f"shown.{cells.columns[name]}" for name in layout.of_picture}
    # Options and the layout's additions become columns too, unless the file has one of that name.
    added = layout.added | {"product": "kept.product"}
    options = {name: _option_value(name) for name in _option_names(cells) if name.lower() not in added}
    taken = {name.lower() for name in values}
    return values | {name: sql for name, sql in (options | added).items() if name.lower() not in taken}


def _create_variant_tables(cells: Cells, layout: Layout) -> None:
    """Creates `roles`, with every row, and `kept`, with the variants. A product with none counts as one."""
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
                list_filter({layout.options}, lambda opt: opt.name || opt.value IS NOT NULL) AS options
            FROM roles JOIN products USING (product) JOIN cells v ON v.rowid = roles.row
            LEFT JOIN cells p ON p.rowid = products.head {layout.joins}
            WHERE varies OR (heads AND NOT varied)
        )
        -- Variants look alike if they have the same colour or, with no colour, differ only in size.
        SELECT *, coalesce(
            list_filter(options, lambda opt: regexp_matches(opt.name, '{_COLOUR}'))[1].value,
            list_filter(options, lambda opt: NOT regexp_matches(opt.name, '{_SIZE}'))::VARCHAR
        ) AS look FROM optioned""")


def _create_picture_table(cells: Cells, layout: Layout) -> None:
    """Creates `shown`: each variant's own pictures or a look-alike's, then those that are no variant's."""
    lists: list[str] = []
    for heading, sql_type in layout.of_picture.items():
        column = cells.columns[heading]
        # The first of these columns is the picture's name, which a variant's own picture has too.
        value = f"try_cast(source.{column} AS {sql_type})" if lists else "picture"
        lists.append(f"list({value} ORDER BY place) AS {column}")
    for kind in ("own", "further", "shared"):
        each = f"SELECT row, product, unnest({kind}) AS picture, generate_subscripts({kind}, 1) AS n"
        cells.db.execute(f"""CREATE TABLE {kind}_pictures AS
            SELECT *, {without_version("picture")} AS plain FROM ({each} FROM roles)""")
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
    """The most common options, such as Colour, each in its most common spelling."""
    found = cells.db.execute(f"""SELECT mode(opt.name) AS name FROM (SELECT unnest(options) AS opt FROM kept)
        GROUP BY {_option_key("opt.name")} ORDER BY count(*) DESC, name LIMIT {MAX_OPTIONS}""")
    return [name for (name,) in found.fetchall()]


def _option_value(name: str) -> str:
    is_wanted = f"{_option_key('opt.name')} = {_option_key(literal(name))}"
    return f"list_filter(kept.options, lambda opt: {is_wanted})[1].value"


def _option_key(name: str) -> str:
    return f"replace(lower({name}), 'colour', 'color')"

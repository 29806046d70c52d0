"""Works out the variants of a platform's export, in which one product takes several rows."""

import re

from square.feeds.cells import Cells, heading_key
from square.feeds.pictures import without_version
from square.feeds.platforms import Layout
from square.feeds.sql import literal

# The keys of the columns that hold an id of a product or a variant.
IDS = ("id", "sku", "handle", "urlhandle", "handleid", "variantsku", "productid", "itemid", "product")
MAX_OPTIONS = 50
_COLOUR = "(?i)colou?r|farbe|couleur|kleur|^cor$|färg|farve|kolor"
_SIZE = "(?i)size|grö(ß|ss)e|taille|talla|taglia|maat|length|width"


def create_variants(cells: Cells, layout: Layout) -> tuple[dict[str, str], int]:
    """Creates the table `variants`. Returns its columns by heading, and the number of products."""
    _find_variant_rows(cells, layout)
    _find_variant_pictures(cells, layout)
    values = _variant_values(cells, layout)
    ids = ", ".join(["r.product", *(cells.column(key, of="p") for key in IDS if cells.heading(key))])
    cells.db.execute(f"""CREATE TABLE variants AS SELECT coalesce(variant_pictures.pictures, []) AS pictures,
            variant_pictures.row IS NOT NULL AS pictured, [{ids}] AS ids,
            {", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))}
        FROM variant_rows r JOIN cells v ON v.rowid = r.row LEFT JOIN cells p ON p.rowid = r.product_row
        LEFT JOIN variant_pictures USING (row) ORDER BY r.row""")
    (products,) = cells.db.execute("SELECT count(DISTINCT product) FROM variant_rows").fetchone()
    return {name: f"c{n}" for n, name in enumerate(values)}, products


def _find_variant_rows(cells: Cells, layout: Layout) -> None:
    """Creates `all_rows` and `variant_rows`. A product that has no variants counts as one itself."""
    cells.db.execute(f"""
        CREATE TABLE all_rows AS
        SELECT v.rowid AS row, coalesce({layout.product}, 'row ' || v.rowid) AS product,
            coalesce({layout.heads}, false) AS is_product, coalesce({layout.varies}, false) AS is_variant,
            {layout.own} AS own, {layout.further} AS further, {layout.shared} AS shared
        FROM cells v {layout.joins};

        CREATE TABLE variant_rows AS
        WITH products AS (
            SELECT product, min(row) FILTER (is_product) AS product_row, bool_or(is_variant) AS has_variants
            FROM all_rows GROUP BY product
        ), with_options AS (
            SELECT all_rows.row, all_rows.product, product_row,
                list_filter({layout.options}, lambda opt: opt.name || opt.value IS NOT NULL) AS options
            FROM all_rows JOIN products USING (product) JOIN cells v ON v.rowid = all_rows.row
            LEFT JOIN cells p ON p.rowid = product_row {layout.joins}
            WHERE is_variant OR (is_product AND NOT has_variants)
        )
        -- Variants look alike if they have the same colour or, with no colour, differ only in size.
        SELECT *, coalesce(
            list_filter(options, lambda opt: regexp_matches(opt.name, '{_COLOUR}'))[1].value,
            list_filter(options, lambda opt: NOT regexp_matches(opt.name, '{_SIZE}'))::VARCHAR
        ) AS look FROM with_options""")


def _find_variant_pictures(cells: Cells, layout: Layout) -> None:
    """Creates `variant_pictures`, which lists each variant's pictures in order.

    First come its own, or if it has none, those of a variant that looks alike. Then come its further ones
    and its product's, without any that are some variant's own.
    """
    for kind in ("own", "further", "shared"):
        each = f"SELECT row, product, unnest({kind}) AS picture, generate_subscripts({kind}, 1) AS n"
        cells.db.execute(f"""CREATE TABLE {kind}_pictures AS
            SELECT *, {without_version("picture")} AS name FROM ({each} FROM all_rows)""")
    lists: list[str] = []
    for heading, sql_type in layout.of_picture.items():
        column = cells.columns[heading]
        # The first of these columns is the picture's name, which a variant's own picture has too.
        value = f"try_cast(source.{column} AS {sql_type})" if lists else "picture"
        lists.append(f"list({value} ORDER BY place) AS {column}")
    cells.db.execute(f"""CREATE TABLE variant_pictures AS
        WITH by_look AS (
            SELECT product, look, picture, name, min(row) AS first_row
            FROM own_pictures JOIN variant_rows USING (row, product) GROUP BY ALL
        ), links AS (
            SELECT row, product, picture, name, (0, row, n) AS place FROM own_pictures
            UNION ALL SELECT row, product, picture, name, (1, first_row, 0)
                FROM variant_rows ANTI JOIN own_pictures USING (row) JOIN by_look USING (product, look)
            UNION ALL SELECT row, product, picture, name, (2, row, n)
                FROM further_pictures ANTI JOIN own_pictures USING (product, name)
            UNION ALL SELECT variant_rows.row, product, picture, name, (3, shared_pictures.row, n)
                FROM shared_pictures ANTI JOIN own_pictures USING (product, name)
                JOIN variant_rows USING (product)
        ), sources AS (
            SELECT product, name, min(row) AS source_row FROM shared_pictures GROUP BY ALL
        )
        SELECT {", ".join(["row", "list(picture ORDER BY place) AS pictures", *lists])}
        FROM (SELECT row, product, picture, name, min(place) AS place FROM links GROUP BY ALL)
        LEFT JOIN sources USING (product, name) LEFT JOIN cells source ON source.rowid = source_row
        GROUP BY row""")


def _variant_values(cells: Cells, layout: Layout) -> dict[str, str]:
    """SQL for each column of a variant, from its cells `v`, its product's `p` and its `variant_rows` `r`."""
    values = {}
    for name, column in cells.columns.items():
        inherited = not re.match(layout.not_inherited, heading_key(name))
        values[name] = f"coalesce(v.{column}, p.{column})" if inherited else f"v.{column}"
    values |= {heading: sql for key, sql in layout.corrected.items() if (heading := cells.heading(key))}
    values |= {name: f"variant_pictures.{cells.columns[name]}" for name in layout.of_picture}
    # Options and the layout's additions become columns too, unless the file has one of that name.
    added = layout.added | {"product": "r.product"}
    options = {name: sql for name, sql in _option_values(cells).items() if name.lower() not in added}
    taken = {name.lower() for name in values}
    return values | {name: sql for name, sql in (options | added).items() if name.lower() not in taken}


def _option_values(cells: Cells) -> dict[str, str]:
    """SQL for the values of the most common options, such as Colour, by their most common spellings."""
    key = "replace(lower({}), 'colour', 'color')".format
    found = cells.db.execute(f"""SELECT mode(opt.name) AS name
        FROM (SELECT unnest(options) AS opt FROM variant_rows)
        GROUP BY {key("opt.name")} ORDER BY count(*) DESC, name LIMIT {MAX_OPTIONS}""")
    return {
        name: f"list_filter(r.options, lambda opt: {key('opt.name')} = {key(literal(name))})[1].value"
        for (name,) in found.fetchall()
    }

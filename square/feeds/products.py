"""Works out the variants of an export, in which one product may take several rows."""

import re

from square.feeds.export import IN_BATCH, Export, replaced
from square.feeds.options import create_options
from square.feeds.pictures import picture_list, without_version
from square.feeds.rows import assign_rows
from square.feeds.sql import NO_PICTURES, has_rows

# The keys of the columns that hold an id of a product or a variant.
IDS = ["id", "sku", "handle", "urlhandle", "handleid", "variantsku", "productid", "itemid", "product"]
IDS += ["variantid"]


def create_variants(export: Export) -> tuple[dict[str, str], list[str]]:
    """Creates the table `variants`. Returns its columns by heading, and those that describe a picture."""
    for name, replacements in export.layout.replace.items():
        with export.errors_in(f"replace.{name}"):
            for column in (export.cells.columns[heading] for heading in export.find(name)):
                export.db.execute(f"UPDATE cells SET {column} = {replaced(column, replacements)}")
    assign_rows(export)
    with export.errors_in("options"):
        options = create_options(export)
    with export.errors_in("pictures"):
        _list_pictures(export)
        details = _picture_details(export)
    _link_pictures(export)
    values = _variant_values(export, options, list(details))
    ids = ["r.product", *(export.column(heading, "p") for heading in export.headings.all(*IDS))]
    query = f"""SELECT coalesce(variant_pictures.pictures, []) AS pictures,
            variant_pictures.row IS NOT NULL AS pictured, [{", ".join(ids)}] AS ids,
            {", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))}
        FROM (FROM variant_rows WHERE {IN_BATCH}) r
        JOIN cells v ON v.rowid = r.row LEFT JOIN cells p ON p.rowid = r.product_row
        LEFT JOIN (FROM options WHERE {IN_BATCH}) options USING (row)
        LEFT JOIN ({_picture_lists(export, details)}) variant_pictures USING (row) ORDER BY r.row"""
    export.create_in_batches("variants", query)
    return {name: f"c{n}" for n, name in enumerate(values)}, list(details)


def _list_pictures(export: Export) -> None:
    """Creates `own_pictures`, `further_pictures` and `shared_pictures`, with a row for each name."""
    pictures = export.layout.pictures
    own = _pictures_in(export, pictures.own)
    lists = {
        "own": f"if(is_variant, {own}, [])",
        "further": _pictures_in(export, pictures.further),
        "shared": f"if(is_variant, [], {own}) || {_pictures_in(export, pictures.shared)}",
    }
    for kind, names in lists.items():
        export.db.execute(f"""CREATE TABLE {kind}_pictures AS
            WITH lists AS (
                SELECT row, product, {names} AS names, {export.sql(pictures.main)} IS TRUE AS is_main
                FROM all_rows JOIN cells v ON v.rowid = row
            )
            SELECT row, product, is_main, picture, {without_version("picture")} AS name, n
            FROM (SELECT *, unnest(names) AS picture, generate_subscripts(names, 1) AS n FROM lists)""")


def _pictures_in(export: Export, names: list[str]) -> str:
    """SQL for the list of the pictures under these headings."""
    separator = export.layout.pictures.separator
    marks = {rf"\s*{re.escape(separator)}\s*": chr(31)} if separator else {}
    cells = [replaced(export.column(heading), marks) for heading in export.find(*names)]
    return f"flatten([{', '.join(map(picture_list, cells))}])" if cells else NO_PICTURES


def _picture_details(export: Export) -> dict[str, str]:
    """SQL for the columns that describe a picture and not its variant, from the row that names it."""
    pictures = export.layout.pictures
    # The first is the picture's name, which a variant's own picture has too.
    details = dict.fromkeys(export.find(*pictures.shared)[:1], "picture") if pictures.details else {}
    for heading in export.find(*pictures.details):
        cell = export.column(heading, "source")
        is_text = has_rows(export.db, rf"FROM cells source WHERE NOT regexp_full_match({cell}, '\d{{1,9}}')")
        details[heading] = cell if is_text else f"{cell}::BIGINT"
    return details


def _link_pictures(export: Export) -> None:
    """Creates `links`, which pairs each variant with its pictures, and says in what order.

    First come its own, or if it has none, those of a variant that looks alike. Then come its further ones
    and its product's, without any that are some variant's own.
    """
    # One number sorts much faster than three.
    export.db.execute("""CREATE MACRO place_of(kind, line, n) AS (kind::BIGINT << 56) + (line << 24) + n;
        CREATE TABLE links AS
        WITH lacking AS (
            SELECT row, product, look FROM looks ANTI JOIN own_pictures USING (row)
        ), by_look AS (
            SELECT product, look, picture, name, min(row) AS first_row
            FROM own_pictures SEMI JOIN lacking USING (product) JOIN looks USING (row, product) GROUP BY ALL
        )
        SELECT row, product, picture, place_of(0, row, n) AS place FROM own_pictures
        UNION ALL SELECT row, product, picture, place_of(1, first_row, 0)
            FROM lacking JOIN by_look USING (product, look)
        UNION ALL SELECT row, product, picture, place_of(2, row, n)
            FROM further_pictures ANTI JOIN own_pictures USING (product, name)
        UNION ALL SELECT variant_rows.row, product, picture, place_of(if(is_main, 3, 4), shared.row, n)
            FROM shared_pictures shared ANTI JOIN own_pictures USING (product, name)
            JOIN variant_rows USING (product)""")


def _picture_lists(export: Export, details: dict[str, str]) -> str:
    """A query for a batch of variants: the list of each one's pictures, and a list for each detail."""
    fields = {"pictures": "picture"} | {export.cells.columns[name]: sql for name, sql in details.items()}
    packed = ", ".join(f"{name} := {sql}" for name, sql in fields.items())
    lists = ", ".join(f"list_transform(sorted, lambda one: one.{name}) AS {name}" for name in fields)
    source = "batch_links"
    if details:
        export.db.execute("""CREATE TABLE sources AS
            SELECT product, name, min(row) AS source_row FROM shared_pictures GROUP BY ALL""")
        source = f"""(SELECT *, {without_version("picture")} AS name FROM batch_links)
            LEFT JOIN sources USING (product, name) LEFT JOIN cells source ON source.rowid = source_row"""
    return f"""WITH batch_links AS (
            SELECT row, product, picture, min(place) AS place FROM links WHERE {IN_BATCH} GROUP BY ALL
        )
        SELECT row, {lists} FROM (
            SELECT row, list_sort(list(struct_pack(place, {packed}))) AS sorted
            FROM {source} GROUP BY row
        )"""


def _variant_values(export: Export, options: dict[str, str], of_picture: list[str]) -> dict[str, str]:
    """SQL for each column of a variant, and for each `product.NAME` that the layout's expressions read."""
    layout, values = export.layout, {}
    with export.errors_in("not_inherited"):
        not_inherited = export.find(*layout.not_inherited)
    for name, column in export.cells.columns.items():
        if name in of_picture:
            values[name] = f"variant_pictures.{column}"
        elif name != layout.variants:
            values[name] = f"v.{column}" if name in not_inherited else f"coalesce(v.{column}, p.{column})"
    taken = {name.lower() for name in (*values, *layout.computed, "product")}
    for name, column in options.items():
        while name.lower() in taken or name.startswith("product."):
            name = f"option_{name}"
        taken.add(name.lower())
        values[name] = f"options.{column}"
    if "product" not in map(str.lower, values):
        values["product"] = "r.product"
    for key, expression in layout.computed.items():
        with export.errors_in(key):
            for argument in export.define(expression).arguments:
                if argument.qualifier == "product" and (heading := export.heading_of(argument)):
                    values[f"product.{heading}"] = export.column(heading, "p")
    return values

"""Works out the variants of an export, in which one product may take several rows."""

from square.feeds.export import IN_BATCH, Export, replaced
from square.feeds.options import create_options
from square.feeds.rows import assign_rows
from square.feeds.variant_pictures import assign_pictures

# The keys of the columns that hold an id of a product or a variant.
IDS = ["id", "sku", "handle", "urlhandle", "handleid", "variantsku", "productid", "itemid", "product"]
IDS += ["variantid"]


def create_variants(export: Export) -> tuple[dict[str, str], list[str]]:
    """Creates the table `variants`. Returns its columns by heading, and those that describe a picture."""
    _replace_in_cells(export)
    assign_rows(export)
    with export.errors_in("options"):
        options = create_options(export)
    of_picture = assign_pictures(export)
    values = _variant_values(export, options, of_picture)
    ids = ["r.product", *(export.column(heading, "p") for heading in export.headings.all(*IDS))]
    query = f"""SELECT coalesce(variant_pictures.pictures, []) AS pictures,
            variant_pictures.row IS NOT NULL AS pictured, [{", ".join(ids)}] AS ids,
            {", ".join(f"{value} AS c{n}" for n, value in enumerate(values.values()))}
        FROM (FROM variant_rows WHERE {IN_BATCH}) r
        JOIN cells v ON v.rowid = r.row LEFT JOIN cells p ON p.rowid = r.product_row
        LEFT JOIN (FROM options WHERE {IN_BATCH}) options USING (row)
        LEFT JOIN (FROM variant_pictures WHERE {IN_BATCH}) variant_pictures USING (row) ORDER BY r.row"""
    export.create_in_batches("variants", query)
    return {name: f"c{n}" for n, name in enumerate(values)}, of_picture


def _replace_in_cells(export: Export) -> None:
    for name, replacements in export.layout.replace.items():
        with export.errors_in(f"replace.{name}"):
            for heading in export.find(name):
                column = export.cells.columns[heading]
                new = replaced(column, replacements)
                export.db.execute(f"UPDATE cells SET {column} = {new} WHERE {column} IS DISTINCT FROM {new}")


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

"""Decides which product each row of an export belongs to, and whether it is that product or a variant."""

from square.feeds.export import Export
from square.feeds.sql import NULL_TEXT, literal


def assign_rows(export: Export) -> None:
    """Creates `all_rows` and `variant_rows`. A product that has no variants counts as one itself."""
    _create_all_rows(export)
    with export.errors_in("children"):
        _adopt_children(export)
    export.db.execute("""CREATE TABLE variant_rows AS
        WITH products AS (
            SELECT product, min(row) FILTER (is_product) AS product_row, min(row) AS first_row,
                bool_or(is_variant) AS has_variants FROM all_rows GROUP BY product
        )
        SELECT row, product, product_row FROM all_rows JOIN products USING (product)
        WHERE is_variant OR (NOT has_variants AND (is_product OR row = coalesce(product_row, first_row)))""")


def _create_all_rows(export: Export) -> None:
    """Below a product's row, a row with no key goes with the row above. Any other is a product of its own."""
    layout, alias = export.layout, NULL_TEXT
    with export.errors_in("product"):
        key = _as_key(export.sql(layout.product))
    if layout.variants:
        key = f"if(is_product, {key}, NULL)"  # A variant's `id` is not its product's.
    if layout.alias:
        with export.errors_in("alias"):
            alias = f"{literal(layout.alias.prefix)} || {_as_key(export.column(layout.alias.column))}"
    with export.errors_in("rows"):
        export.db.execute(f"""CREATE TABLE all_rows AS
            WITH roles AS (
                SELECT v.rowid AS row, 'row ' || (row + 1) AS row_name,
                    {export.sql(layout.rows.product)} IS TRUE AS is_product,
                    {export.sql(layout.rows.variant)} IS TRUE AS is_variant,
                    if(is_product, {alias}, NULL) AS alias,
                    coalesce({key}, alias, if(is_product, row_name, NULL)) AS key
                FROM cells v {_without_repeats(export)}
            )
            SELECT row, is_product, is_variant, alias,
                if(bool_or(is_product) OVER above, last_value(key IGNORE NULLS) OVER above,
                    coalesce(key, row_name)) AS product
            FROM roles WINDOW above AS (ORDER BY row);

            UPDATE all_rows SET product = named.product
            FROM all_rows named WHERE all_rows.product = named.alias""")


def _as_key(value: str) -> str:
    """SQL that spells a key in one way. pandas saves the id 10 as 10.0, but leaves `id:10` as it is."""
    return rf"regexp_replace(nfc_normalize({value}::VARCHAR), '^(\d+)\.0$', '\1')"


def _without_repeats(export: Export) -> str:
    """A clause that keeps, of the rows with one value under `rows.unique`, the one with the most cells."""
    if not export.layout.rows.unique:
        return ""
    unique = export.column(export.layout.rows.unique)
    filled = f"list_count([{', '.join(export.cells.columns.values())}])"
    rank = f"row_number() OVER (PARTITION BY {unique} ORDER BY {filled} DESC, v.rowid)"
    return f"QUALIFY {unique} IS NULL OR {rank} = 1"


def _adopt_children(export: Export) -> None:
    """Makes variants of the rows that a product lists. The rest of its entry becomes each one's own cell."""
    children = export.layout.children
    if not (children and (found := export.find(children.column))):
        return
    column, key = export.cells.columns[found[0]], literal(children.key)
    export.db.execute(f"""CREATE TABLE children AS
        WITH entries AS (
            SELECT product AS parent, unnest(string_split({column}, {literal(children.separator)})) AS entry
            FROM all_rows JOIN cells ON cells.rowid = row
        )
        SELECT row, min(parent) AS parent, regexp_replace(arg_min(entry, parent), {key}, '') AS rest
        FROM entries JOIN all_rows ON product = trim(regexp_extract(entry, {key}, 1)) GROUP BY row;

        UPDATE all_rows SET product = parent, is_product = false, is_variant = true
        FROM children WHERE children.row = all_rows.row;
        UPDATE cells SET {column} = nullif(rest, '') FROM children WHERE cells.rowid = row""")

"""Finds each variant's options, such as its colour and size, and makes a column of each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from square.feeds.export import Export, replaced
from square.feeds.sql import literal

if TYPE_CHECKING:
    from square.feeds.layout import Options

_COLOUR = "colou?r|farbe|couleur|kleur|^cor$|färg|farve|kolor|цвет"
_SIZE = "size|grö(ß|ss)e|taille|talla|taglia|maat|tamanho|rozmiar|размер|length|width"


def create_options(export: Export) -> None:
    """Creates `option_values` and `options`. Of each name, a variant's first counts, or its product's."""
    export.db.execute("""CREATE TABLE listed (row BIGINT, name VARCHAR, value VARCHAR);
        CREATE VIEW with_options AS SELECT row, product_row FROM variant_rows
        UNION SELECT product_row, product_row FROM variant_rows""")
    for rule in export.layout.options:
        with export.blaming("options"):
            for names, values, condition in _names_and_values(export, rule):
                export.db.execute(f"""INSERT INTO listed
                    SELECT row, nullif(trim(name), ''), {replaced("trim(value)", rule.replace)}
                    FROM (SELECT row, unnest({names}) AS name, unnest({values}) AS value FROM with_options
                    JOIN cells v ON v.rowid = row LEFT JOIN cells p ON p.rowid = product_row
                    WHERE {condition}) WHERE name || value IS NOT NULL""")
    colour_cells = map(export.column, export.headings.all("color", "colour"))
    # Variants look alike if they have the same colour or, with no colour, differ only in size.
    export.db.execute(f"""CREATE TABLE option_values AS
        WITH ranked AS (
            SELECT row, name, value, (0, rowid) AS rank FROM listed SEMI JOIN variant_rows USING (row)
            UNION ALL SELECT variant_rows.row, name, value, (1, listed.rowid)
            FROM variant_rows JOIN listed ON listed.row = product_row
            WHERE product_row NOT IN (SELECT row FROM variant_rows)
        )
        SELECT row, replace(lower(name), 'colour', 'color') AS key, min(name) AS name,
            arg_min(value, rank) AS value FROM ranked WHERE name || value IS NOT NULL GROUP BY row, key;

        CREATE TABLE options AS
        WITH gathered AS (
            SELECT row, map(list(key), list(value)) AS by_key,
                arg_min(value, key) FILTER (regexp_matches(key, '{_COLOUR}')) AS colour,
                list_sort(list((key, value)) FILTER (NOT regexp_matches(key, '{_SIZE}')))::VARCHAR AS others
            FROM option_values GROUP BY row
        )
        SELECT row, product, by_key, coalesce({", ".join(["colour", *colour_cells])}, others, '') AS look
        FROM variant_rows JOIN cells v ON v.rowid = row LEFT JOIN gathered USING (row)""")


def _names_and_values(export: Export, rule: "Options") -> Iterator[tuple[str, str, str]]:
    """SQL for a list of names, for the list of their values, and for the rows on which they count."""
    found = export.find(rule.value)
    if not rule.name:
        for cell in map(export.column, found):
            matches = f"regexp_extract_all({cell}, {literal(rule.pattern)}"
            yield f"{matches}, 1)", f"{matches}, 2)", export.sql(rule.when)
    elif found:
        for heading in export.find(rule.name):
            number = export.headings.numbered(rule.name)[heading] or "#"
            names = _as_list(f"coalesce({export.column(heading)}, {export.column(heading, 'p')})")
            cells = map(export.column, export.headings.all(rule.value.replace("#", number)))
            yield names, f"flatten([{', '.join(map(_as_list, cells))}])", export.sql(rule.when, number)


def _as_list(cell: str) -> str:
    """A field that a JSON or XML record repeats is a JSON list."""
    return f"""coalesce(try_cast(if(starts_with({cell}, '["'), {cell}, NULL) AS JSON) ->> '$[*]', [{cell}])"""


def option_columns(export: Export, taken: list[str]) -> dict[str, str]:
    """SQL for each option, under its most common spelling. If that is taken, `option_` goes before it."""
    query = "SELECT key, mode(name) FROM option_values GROUP BY key ORDER BY count(*) DESC, key"
    columns, lowered = {}, set(map(str.lower, taken))
    for key, name in export.db.execute(query).fetchall():
        while name.lower() in lowered:
            name = f"option_{name}"
        lowered.add(name.lower())
        columns[name] = f"options.by_key[{literal(key)}]"
    return columns

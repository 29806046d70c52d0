"""Finds each variant's options, such as its colour and size, and makes a column of each."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from square.feeds.export import Export, replaced
from square.feeds.sql import literal, trimmed

if TYPE_CHECKING:
    from square.feeds.layout import Options

_COLOUR = re.compile("(?i)colou?r|farbe|couleur|kleur|^cor$|färg|farve|kolor|цвет")
_SIZE = re.compile("(?i)size|grö(ß|ss)e|taille|talla|taglia|maat|tamanho|rozmiar|размер|length|width")


def create_options(export: Export) -> dict[str, str]:
    """Creates `options` and `looks`. Returns each option's column, under its most common spelling."""
    _list_options(export)
    query = "SELECT key, mode(name) FROM listed GROUP BY key ORDER BY count(*) DESC, key"
    found = export.db.execute(query).fetchall()
    export.cells.make_room(len(found))
    columns = {name: f"option{n}" for n, (_, name) in enumerate(found)}
    keys = [f"{literal(key)} AS {columns[name]}" for key, name in found] or ["'' AS no_option"]
    # Of each name, a variant's own first value counts, and then its product's.
    export.db.execute(f"""CREATE TABLE options AS
        WITH ranked AS (
            SELECT row, key, value, rowid AS rank FROM listed SEMI JOIN variant_rows USING (row)
            UNION ALL SELECT variant_rows.row, key, value, listed.rowid + (SELECT max(rowid) + 1 FROM listed)
            FROM variant_rows JOIN listed ON listed.row = product_row
            WHERE product_row NOT IN (SELECT row FROM variant_rows)
        )
        PIVOT ranked ON key IN ({", ".join(keys)}) USING arg_min(value, rank) GROUP BY row""")
    export.db.execute(f"""CREATE VIEW looks AS SELECT row, product, {_look(export, columns)} AS look
        FROM variant_rows JOIN cells v ON v.rowid = row LEFT JOIN options USING (row)""")
    return columns


def _look(export: Export, columns: dict[str, str]) -> str:
    """SQL that is equal for variants of the same colour or, with no colour, that differ only in size."""
    colours = [column for name, column in columns.items() if _COLOUR.search(name)]
    colours += map(export.column, export.headings.all("color", "colour"))
    others = [column for name, column in columns.items() if not _SIZE.search(name)]
    choices = [*colours, f"[{', '.join(others)}]::VARCHAR"]
    return f"coalesce({', '.join(choices)})"


def _list_options(export: Export) -> None:
    """Creates `listed`, with a row for each option that a variant's or a product's row names."""
    export.db.execute("""CREATE TABLE listed (row BIGINT, name VARCHAR, value VARCHAR, key VARCHAR);
        CREATE TABLE described_rows AS SELECT row, product_row FROM variant_rows
        UNION SELECT product_row, product_row FROM variant_rows""")
    for rule in export.layout.options:
        for names, values, condition in _names_and_values(export, rule):
            export.db.execute(f"""INSERT INTO listed
                WITH written AS (
                    SELECT row, unnest({names}) AS name, unnest({values}) AS value FROM described_rows
                    JOIN cells v ON v.rowid = row LEFT JOIN cells p ON p.rowid = product_row WHERE {condition}
                ), tidy AS (
                    SELECT row, {trimmed("name")} AS name, {trimmed("value")} AS value
                    FROM written WHERE value IS NOT NULL
                )
                SELECT row, name, {replaced("value", rule.replace)}, replace(lower(name), 'colour', 'color')
                FROM tidy""")
    export.db.execute("DELETE FROM listed WHERE name IS NULL OR value IS NULL")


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
            name = f"coalesce({export.column(heading)}, {export.column(heading, 'p')})"
            values = map(export.column, export.headings.all(rule.value.replace("#", number)))
            yield _as_list(export, [name]), _as_list(export, values), export.sql(rule.when, number)


def _as_list(export: Export, cells: Iterable[str]) -> str:
    """SQL for the list of these cells' values. A field that a JSON or XML record repeats is a JSON list."""
    if export.cells.is_csv:
        return f"[{', '.join(cells)}]::VARCHAR[]"
    repeated = "try_cast(if(starts_with({0}, '['), {0}, NULL) AS JSON) ->> '$[*]'"
    lists = (f"coalesce({repeated.format(cell)}, [{cell}])" for cell in cells)
    return f"flatten([{', '.join(lists)}])"

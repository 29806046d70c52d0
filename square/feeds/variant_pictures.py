"""Decides which of an export's pictures show each variant, and in what order."""

import re

from square.feeds.export import IN_BATCH, Export, replaced
from square.feeds.pictures import picture_list, without_version
from square.feeds.sql import NO_PICTURES, has_rows


def assign_pictures(export: Export) -> list[str]:
    """Creates `variant_pictures`. Returns the headings that describe a picture and not its variant."""
    with export.errors_in("pictures"):
        _list_pictures(export)
        details = _picture_details(export)
    _link_pictures(export)
    _gather_lists(export, details)
    return list(details)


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
        SELECT row, picture, place_of(0, row, n) AS place FROM own_pictures
        UNION ALL SELECT row, picture, place_of(1, first_row, 0)
            FROM lacking JOIN by_look USING (product, look)
        UNION ALL SELECT row, picture, place_of(2, row, n)
            FROM further_pictures ANTI JOIN own_pictures USING (product, name)
        UNION ALL SELECT variant_rows.row, picture, place_of(if(is_main, 3, 4), shared.row, n)
            FROM shared_pictures shared ANTI JOIN own_pictures USING (product, name)
            JOIN variant_rows USING (product)""")


def _gather_lists(export: Export, details: dict[str, str]) -> None:
    """Creates `variant_pictures`: the list of each variant's pictures, and a list for each detail."""
    wanted = {"pictures": "picture"} | {export.cells.columns[name]: sql for name, sql in details.items()}
    fields = {sql: f"field{n}" for n, sql in enumerate(wanted.values())}
    packed = ", ".join(f"{field} := {sql}" for sql, field in fields.items())
    lists = ", ".join(
        f"list_transform(sorted, lambda one: one.{fields[sql]}) AS {name}" for name, sql in wanted.items()
    )
    links = f"(SELECT row, picture, min(place) AS place FROM links WHERE {IN_BATCH} GROUP BY ALL)"
    if len(fields) > 1:
        export.db.execute("""CREATE TABLE sources AS
            SELECT product, name, min(row) AS source_row FROM shared_pictures GROUP BY ALL""")
        links = f"""(SELECT *, {without_version("picture")} AS name FROM {links})
            JOIN variant_rows USING (row)
            LEFT JOIN sources USING (product, name) LEFT JOIN cells source ON source.rowid = source_row"""
    gathered = (
        f"SELECT row, list_sort(list(struct_pack(place, {packed}))) AS sorted FROM {links} GROUP BY row"
    )
    export.create_in_batches("variant_pictures", f"SELECT row, {lists} FROM ({gathered})")

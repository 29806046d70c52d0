"""Helpers for DuckDB, which feeds and catalogues share."""

from collections.abc import Sequence
from typing import Any

import duckdb

from square.errors import SquareError, first_line

NULL_TEXT = "NULL::VARCHAR"
NO_PICTURES = "[]::VARCHAR[]"
ISO_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d)"
_WHITE_SPACE = " \t\r\n\xa0"


def connect(**settings: Any) -> Any:
    """An in-memory database that loads no extensions and, by default, writes nothing to disk."""
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions")
    db = duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": "", **settings})
    db.execute("SET enable_progress_bar=false")
    return db


def has_rows(db: Any, query: str) -> bool:
    return bool(db.execute(f"{query} LIMIT 1").fetchall())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    # A NUL would end the statement.
    return "'" + str(value).replace("'", "''").replace("\0", "") + "'"


def trimmed(cell: str) -> str:
    """SQL for a cell without white space around it. `trim` is slow, so it runs only where it must."""
    untidy = f"{cell} < '!' OR right({cell}, 1) < '!' OR contains({cell}, chr(160))"
    return f"if({untidy}, nullif(trim({cell}, {literal(_WHITE_SPACE)}), ''), {cell})"


def reason_of(error: duckdb.Error) -> str:
    """What went wrong, without DuckDB's name for the kind of error and its advice on SQL."""
    return first_line(error).partition("Error: ")[2].partition(" - ")[0].rstrip(".")


def find_column(name: str, columns: Sequence[str], advice: str = "") -> str:
    """The column of this name, in any letter case."""
    for column in columns:
        if column.lower() == name.strip().lower():
            return column
    listed = ", ".join(column if column.isidentifier() else f'"{column}"' for column in columns)
    raise SquareError(f"unknown column {name}; the catalogue has {listed}{advice}")

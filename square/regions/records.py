"""What has been found in a file's content: its people, or a video's frames. No encoder is involved."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from square.system.cache import database

# The table's name holds the format's version.
SCHEMA = "CREATE TABLE IF NOT EXISTS found_1 (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID"
FILE = "regions.sqlite"


def read(cache: Path, keys: Sequence[str]) -> list[Any]:
    """Each key's value, or None."""
    with database(cache / FILE, SCHEMA) as db:
        rows = [db.execute("SELECT value FROM found_1 WHERE key=?", (key,)).fetchone() for key in keys]
        try:
            return [json.loads(row[0]) if row else None for row in rows]
        except (TypeError, ValueError):
            raise sqlite3.DatabaseError("a row is garbled") from None


def write(cache: Path, values: Mapping[str, Any]) -> None:
    rows = [(key, json.dumps(value)) for key, value in values.items()]
    with database(cache / FILE, SCHEMA) as db:
        db.executemany("INSERT OR REPLACE INTO found_1 VALUES (?, ?)", rows)

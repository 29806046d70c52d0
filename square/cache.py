"""Where the cache lives, and the SQLite connection that its tables share."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from square.files import check_format, read_json, replacing

# Holds the format version of everything in the folder, and keeps the folder out of photo scans.
MARKER = ".square-cache"
FORMAT = 1


def cache_dir(chosen: str | Path | None = None) -> Path:
    """`chosen`, else $SQUARE_CACHE, else ./cache if it is square's, else the user's cache folder."""
    chosen = chosen or os.environ.get("SQUARE_CACHE")
    if chosen:
        folder = Path(chosen).expanduser()
    elif Path("cache", MARKER).exists():
        folder = Path("cache")
    else:
        from platformdirs import user_cache_path

        folder = user_cache_path("square")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / MARKER).exists():
        with replacing(folder / MARKER) as file:
            file.write(b"%d\n" % FORMAT)
    check_format(f"the cache {folder}", read_json(folder / MARKER), FORMAT)
    return folder.resolve()


@contextmanager
def database(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, so that any thread or process may call it."""
    with closing(sqlite3.connect(path, timeout=600)) as connection:
        connection.executescript(schema)
        with connection:
            yield connection

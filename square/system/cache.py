"""Where the cache lives, and the SQLite connection that its tables share."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from square.errors import SquareError
from square.system.files import check_format, read_json, replacing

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


def plain_diskcache(folder: Path, **settings: Any) -> Any:
    """diskcache unpickles any row that says so, which would run planted code. This one refuses."""
    import diskcache

    class NoPickle(diskcache.Disk):
        def fetch(self, mode: int, filename: str, value: Any, read: bool) -> Any:
            if mode == diskcache.core.MODE_PICKLE:
                raise SquareError(f"the cache {folder} holds a pickle, which square never writes")
            return super().fetch(mode, filename, value, read)

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return diskcache.Cache(str(folder), disk=NoPickle, **settings)

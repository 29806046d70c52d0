"""Where the cache lives, and the SQLite connection that its tables share."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from square.errors import DamagedFile, SquareError
from square.system.files import check_format, replacing
from square.system.progress import log

# Holds the format version of everything in the folder, and keeps the folder out of photo scans.
MARKER = ".square-cache"
FORMAT = 1
_PAGE = 4096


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
    if not os.access(folder, os.W_OK):
        folder = Path(_overlay(folder.resolve()).name)
    version = (folder / MARKER).read_bytes().strip() if (folder / MARKER).exists() else b""
    if not version.isdigit():
        with replacing(folder / MARKER) as file:
            version = b"%d\n" % FORMAT
            file.write(version)
    check_format(f"the cache {folder}", int(version), FORMAT)
    return folder.resolve()


@cache
def _overlay(folder: Path) -> TemporaryDirectory[str]:
    """Stands in for a read-only cache until the process ends: its tables are copied, and the rest linked."""
    log.warning(f"The cache {folder} is read-only, so whatever is computed now will not be kept.")
    overlay = TemporaryDirectory(prefix="square-")
    for path in folder.rglob("*"):
        mirror = Path(overlay.name, path.relative_to(folder))
        if path.is_file() and path.suffix != ".lock":
            mirror.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix in (".sqlite", ".db", ".db-wal"):
                shutil.copyfile(path, mirror)
            elif path.suffix != ".db-shm":
                mirror.symlink_to(path)
    return overlay


def made_writable(path: Path) -> Path:
    """Creates the file, or copies it if it is a link into a read-only cache."""
    if not path.exists():
        path.touch()
    elif path.is_symlink() and path.is_file() and not os.access(path.resolve().parent, os.W_OK):
        with path.open("rb") as source, replacing(path) as file:
            shutil.copyfileobj(source, file)
    return path


@contextmanager
def database(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, so that any thread or process may call it.

    These tables hold only what can be derived again, so a damaged one is started afresh.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        connection = _connect(path, schema)
    except sqlite3.DatabaseError as error:
        _discard(path, error)
        connection = _connect(path, schema)
    try:
        with closing(connection), connection:
            yield connection
    except sqlite3.DatabaseError as error:
        _discard(path, error)
        raise DamagedFile(f"{path} was damaged, and has been cleared; run the command again") from None


def _connect(path: Path, schema: str) -> sqlite3.Connection:
    # SQLite reads a last page that is cut short as if it ended in zeros.
    if path.exists() and path.stat().st_size % _PAGE:
        raise sqlite3.DatabaseError("it is cut short")
    connection = sqlite3.connect(path, timeout=600)
    try:
        connection.executescript(schema)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        connection.close()
        if _is_about_the_schema(error):
            raise sqlite3.DatabaseError("its schema is garbled") from None
        raise
    return connection


def is_damage(error: sqlite3.DatabaseError) -> bool:
    # SQLite's other errors are about locks, disks and statements, and say nothing against the file.
    # One that has no code is Python's, about a text that it cannot decode.
    is_undecodable = type(error) is sqlite3.OperationalError and not hasattr(error, "sqlite_errorcode")
    return type(error) is sqlite3.DatabaseError or is_undecodable


def _is_about_the_schema(error: Exception) -> bool:
    """On opening a file, a plain error can be about nothing else. Its message may be undecodable garbage."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR


def _discard(path: Path, error: sqlite3.DatabaseError) -> None:
    """Deletes the file if the error shows that it is damaged, and otherwise raises."""
    if not is_damage(error):
        raise SquareError(f"cannot use {path}: {error}") from None
    log.warning(f"{path} is damaged ({error}), so what it held will be computed again.")
    path.unlink(missing_ok=True)


def plain_diskcache(folder: Path, **settings: Any) -> Any:
    """A `diskcache.Cache` that refuses pickled rows, since loading one could run planted code."""
    import diskcache

    class NoPickle(diskcache.Disk):
        def fetch(self, mode: int, filename: str, value: Any, read: bool) -> Any:
            if mode == diskcache.core.MODE_PICKLE:
                raise SquareError(f"the cache {folder} holds a pickle, which square never writes")
            return super().fetch(mode, filename, value, read)

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return diskcache.Cache(str(folder), disk=NoPickle, **settings)
    except sqlite3.DatabaseError as error:
        kind = DamagedFile if is_damage(error) or _is_about_the_schema(error) else SquareError
        raise kind(f"cannot read {folder / 'cache.db'} ({error})") from None
    except (AttributeError, TypeError, ValueError):  # SQLite does not notice damage inside a row.
        raise DamagedFile(f"cannot read {folder / 'cache.db'} (its settings are garbled)") from None

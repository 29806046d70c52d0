"""Content hashes of files, remembered by path, size and modification time."""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from square.system.cache import database

SCHEMA = """CREATE TABLE IF NOT EXISTS files
    (path BLOB PRIMARY KEY, size INTEGER, mtime INTEGER, digest TEXT) WITHOUT ROWID"""


def file_digests(paths: Sequence[Path], cache: Path, anew: bool = False) -> list[str | OSError]:
    """Each file's 128-bit hash in hex, or the reason that it could not be read. `anew` reads every file."""
    found: list[str | OSError] = []
    fresh = []
    with database(cache / "digests.sqlite", SCHEMA) as db:
        for path in paths:
            try:
                status = os.stat(path)
                if not stat.S_ISREG(status.st_mode):
                    raise OSError(0, "not a regular file")
                known = (os.fsencode(os.path.abspath(path)), status.st_size, status.st_mtime_ns)
                rows = db.execute("SELECT digest FROM files WHERE path=? AND size=? AND mtime=?", known)
                if (row := rows.fetchone()) and not anew:
                    found.append(row[0])
                    continue
                with open(path, "rb") as file:
                    found.append(hashlib.file_digest(file, "sha256").hexdigest()[:32])
                if row != (found[-1],):
                    fresh.append((*known, found[-1]))
            except OSError as error:
                found.append(error)
        if fresh:
            db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", fresh)
    return found

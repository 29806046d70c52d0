"""Content hashes of files, remembered by path, size and times."""

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path

from square.system.cache import database

SCHEMA = """CREATE TABLE IF NOT EXISTS files
    (path BLOB PRIMARY KEY, size INTEGER, mtime INTEGER, digest TEXT) WITHOUT ROWID"""
_LOOK_UP = "SELECT digest FROM files WHERE path=? AND size=? AND mtime=?"


def last_digest(absolute_path: str, cache: Path) -> str | None:
    """The hash that the file at this path had when it was last read. The file itself is not touched."""
    with database(cache / "digests.sqlite", SCHEMA) as db:
        row = db.execute("SELECT digest FROM files WHERE path=?", [os.fsencode(absolute_path)]).fetchone()
    return row[0] if row else None


def file_digests(paths: Sequence[Path], cache: Path, anew: bool = False) -> list[str | OSError]:
    """Each file's 128-bit hash in hex, or the reason that it could not be read. `anew` reads every file."""
    found: dict[Path, str | OSError] = {}
    new_rows = []
    with database(cache / "digests.sqlite", SCHEMA) as db:
        for path in dict.fromkeys(paths):
            try:
                status = os.stat(path)
                if not stat.S_ISREG(status.st_mode):
                    raise OSError(0, "not a regular file")
                # An editor can put the mtime back, but not the ctime. One column holds both, so that
                # the rows of earlier releases stay valid for `last_digest`, and match no look-up.
                times = (status.st_mtime_ns + status.st_ctime_ns) % 2**63
                stamp = (os.fsencode(os.path.abspath(path)), status.st_size, times)
                row = db.execute(_LOOK_UP, stamp).fetchone()
                digest = remembered = row[0] if row else ""
                if anew or not remembered:
                    with open(path, "rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
                if digest != remembered:
                    new_rows.append((*stamp, digest))
                found[path] = digest
            except OSError as error:
                found[path] = error
        if new_rows:
            db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", new_rows)
    return [found[path] for path in paths]

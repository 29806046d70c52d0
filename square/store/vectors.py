"""A table of vectors by key, which many processes can read and write at once."""

import os
import sqlite3
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from square.data import Vectors
from square.errors import SquareError
from square.system.cache import database, made_writable
from square.system.progress import log, plural

# `stamp` is the vector file's size and times after square's last write. If it differs, every row is checked.
# SQLite does not notice a garbled number, so the index `by_row` serves as a second copy of the rows.
SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, row INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_row ON rows (row);
CREATE TABLE IF NOT EXISTS shape (id INTEGER PRIMARY KEY, count INTEGER, width INTEGER);
CREATE TABLE IF NOT EXISTS state (id INTEGER PRIMARY KEY, epoch TEXT, stamp TEXT);
"""
_LOOK_UP = """
SELECT row, EXISTS (SELECT 1 FROM rows INDEXED BY by_row WHERE row = found.row AND key = found.key)
FROM rows AS found WHERE key = ?
"""
_BLOCK = 65_536


class VectorStore:
    """`vectors.f32` holds little-endian float32 rows. A row exists once `keys.sqlite` names it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._keys = folder / "keys.sqlite"
        self._file = folder / "vectors.f32"
        # What `keep_only` writes to take the place of that file.
        self._successor = folder / "vectors.next"

    @property
    def epoch(self) -> str:
        """Changes whenever rows are lost or renumbered. A row number is good only within its epoch."""
        with self._table() as db:
            return str(db.execute("SELECT epoch FROM state").fetchone()[0])

    def keys(self) -> list[str]:
        with self._table() as db:
            return [key for (key,) in db.execute("SELECT key FROM rows ORDER BY row")]

    def rows(self, keys: Sequence[str]) -> NDArray[np.int64]:
        """Each key's row, or -1."""
        with self._table() as db:
            found = [db.execute(_LOOK_UP, (key,)).fetchone() or (-1, True) for key in keys]
            if not all(is_confirmed for _, is_confirmed in found):
                raise sqlite3.DatabaseError("a key names the wrong row")
        return np.array([row for row, _ in found], dtype=np.int64)

    def add(self, keys: Sequence[str], vectors: Vectors) -> NDArray[np.int64]:
        """Stores the vectors and returns their rows. A key that is already there keeps its vector."""
        finite(vectors)
        with self._table(writing=True) as db:
            count, width = _shape(db)
            if vectors.shape != (len(keys), width or vectors.shape[1]):
                raise SquareError(
                    f"the cache holds vectors of {width} numbers for this encoder, and it now gives "
                    f"{vectors.shape[-1]}; an encoder that has changed needs another name"
                )
            width = vectors.shape[1]
            new: list[int] = []
            for position, key in enumerate(keys):
                if db.execute("INSERT OR IGNORE INTO rows VALUES (?, ?)", (key, count + len(new))).rowcount:
                    new.append(position)
            # Ordinary writes report a full disk, where a mapped one would crash. Seeking by the
            # committed count overwrites whatever a killed writer left.
            with made_writable(self._file).open("r+b") as file:
                file.seek(count * width * 4)
                file.write(vectors[new].astype("<f4").tobytes())
                file.flush()
                os.fsync(file.fileno())
            db.execute("INSERT OR REPLACE INTO shape VALUES (0, ?, ?)", (count + len(new), width))
            db.execute("UPDATE state SET stamp=?", (_stamp(self._file),))
        return self.rows(keys)

    def matrix(self) -> Vectors:
        """Every published row, memory-mapped and read-only."""
        with self._table() as db:
            return self._checked_matrix(db)

    def keep_only(self, keys: Container[str]) -> None:
        """Frees all other vectors. The rows get new numbers, and so a new epoch begins.

        A kill before the commit changes nothing. After it, whoever next opens the store swaps the files.
        """
        with self._table(writing=True) as db:
            if db.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("its keys are garbled")
            count, _ = _shape(db)
            kept = {key: row for key, row in db.execute("SELECT * FROM rows ORDER BY row") if key in keys}
            self._successor.unlink(missing_ok=True)
            if len(kept) == count:
                return
            matrix = self._checked_matrix(db)
            with self._successor.open("wb") as file:
                for rows in chunked(kept.values(), _BLOCK):
                    file.write(matrix[rows].tobytes())
                file.flush()
                os.fsync(file.fileno())
            del matrix  # Windows cannot replace a file that is mapped.
            db.execute("DELETE FROM rows")
            db.executemany("INSERT INTO rows VALUES (?, ?)", ((key, row) for row, key in enumerate(kept)))
            db.execute("UPDATE shape SET count=?", (len(kept),))
            db.execute("UPDATE state SET epoch=?, stamp=?", (uuid.uuid4().hex, _stamp(self._successor)))
        with self._table() as db:  # This swaps the files.
            db.commit()
            db.execute("VACUUM")

    @contextmanager
    def _table(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        """A transaction in which every key names a valid vector. Writing also locks the vector file."""
        with database(self._keys, SCHEMA) as db:
            db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            if not _describes(db, self._file):
                db.rollback()
                db.execute("BEGIN IMMEDIATE")
                if self._successor.exists() and _describes(db, self._successor):
                    self._successor.replace(self._file)
                # Another process may have been in the middle of a write.
                if not _describes(db, self._file):
                    self._repair(db)
            yield db

    def _repair(self, db: sqlite3.Connection) -> None:
        """Forgets the rows that the file no longer holds, or holds with a length that shows damage."""
        count, width = _shape(db)
        size = self._file.stat().st_size if self._file.exists() else 0
        held = min(count, size // (4 * width)) if count else 0
        matrix = self._mapped(held, width)
        db.execute("CREATE TEMP TABLE damaged (row INTEGER PRIMARY KEY)")
        for start in range(0, held, _BLOCK):
            block = matrix[start : start + _BLOCK]
            lengths = np.einsum("ij,ij->i", block, block)
            damaged = np.flatnonzero(~np.isfinite(lengths) | ~self._has_valid_length(lengths))
            db.executemany("INSERT INTO damaged VALUES (?)", ((start + row,) for row in damaged.tolist()))
        lost = db.execute("DELETE FROM rows WHERE row >= ? OR row IN damaged", (held,)).rowcount
        db.execute("UPDATE shape SET count=?", (held,))
        if lost:
            log.warning(f"{self._file} has lost {plural(lost, 'vector')}, which will be computed again.")
        if not count and self._file.is_file():
            self._file.unlink()  # Without its keys it is of no use, and a server may still have it mapped.
        state = db.execute("SELECT epoch FROM state").fetchone()
        epoch = state[0] if state and not lost else uuid.uuid4().hex
        db.execute("INSERT OR REPLACE INTO state VALUES (0, ?, ?)", (epoch, _stamp(self._file)))

    def _checked_matrix(self, db: sqlite3.Connection) -> Vectors:
        """With a garbled shape, the newest row would lie past the end, or be no whole vector."""
        (newest,) = db.execute("SELECT max(row) FROM rows").fetchone()
        with suppress(TypeError, ValueError, IndexError, OverflowError):
            matrix = self._mapped(*_shape(db))
            if newest is None or self._has_valid_length(matrix[newest] @ matrix[newest]):
                return matrix
        raise sqlite3.DatabaseError("it does not describe its vectors")

    @staticmethod
    def _has_valid_length(squared: Vectors) -> NDArray[np.bool_]:
        return squared > 0

    def _mapped(self, count: int, width: int) -> Vectors:
        if not count:
            return np.empty((0, width), dtype=np.float32)
        return np.asarray(np.memmap(self._file, dtype="<f4", mode="r", shape=(count, width)))


class UnitVectorStore(VectorStore):
    """Its vectors have length 1, which shows damage to any part of one."""

    @staticmethod
    def _has_valid_length(squared: Vectors) -> NDArray[np.bool_]:
        return np.abs(squared - 1) < 1e-3


class DisposableVectorStore(VectorStore):
    """Its vectors may have any length, so damage does not show. If its file is touched, it forgets all."""

    def _repair(self, db: sqlite3.Connection) -> None:
        db.execute("UPDATE shape SET count=0")
        super()._repair(db)


def finite(vectors: Vectors) -> Vectors:
    if not np.isfinite(vectors).all():
        raise SquareError("the model's arithmetic overflowed; try --precision fp32, or --device cpu")
    return vectors


def _describes(db: sqlite3.Connection, file: Path) -> bool:
    """Whether the table was written for this file as it is now."""
    stamp = _stamp(file)
    without_ctime = stamp.rpartition(" ")[0]  # As earlier releases wrote it.
    return bool(db.execute("SELECT 1 FROM state WHERE stamp IN (?, ?)", (stamp, without_ctime)).fetchone())


def _stamp(file: Path) -> str:
    status = file.stat() if file.exists() else None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else ""


def _shape(db: sqlite3.Connection) -> tuple[int, int]:
    return db.execute("SELECT count, width FROM shape").fetchone() or (0, 0)

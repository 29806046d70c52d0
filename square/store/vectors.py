"""An append-only table of vectors by key, which many processes can read and write at once."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.errors import SquareError
from square.system.cache import database

SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, row INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS shape (id INTEGER PRIMARY KEY, count INTEGER, width INTEGER);
"""


class VectorStore:
    """`vectors.f32` holds little-endian float32 rows. A row exists once `keys.sqlite` names it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._keys = folder / "keys.sqlite"
        self._file = folder / "vectors.f32"

    def rows(self, keys: Sequence[str]) -> NDArray[np.int64]:
        """Each key's row, or -1."""
        with database(self._keys, SCHEMA) as db:
            db.execute("BEGIN")
            found = [db.execute("SELECT row FROM rows WHERE key=?", (key,)).fetchone() for key in keys]
        return np.array([row[0] if row else -1 for row in found], dtype=np.int64)

    def add(self, keys: Sequence[str], vectors: Vectors) -> NDArray[np.int64]:
        """Stores the vectors and returns their rows. A key that is already there keeps its vector."""
        with database(self._keys, SCHEMA) as db:
            db.execute("BEGIN IMMEDIATE")  # Also the lock on the vector file.
            count, width = db.execute("SELECT count, width FROM shape").fetchone() or (0, vectors.shape[1])
            if vectors.shape != (len(keys), width):
                raise SquareError(
                    f"the cache holds vectors of {width} numbers for this encoder, and it now gives "
                    f"{vectors.shape[-1]}; an encoder that has changed needs another name"
                )
            new: list[int] = []
            for position, key in enumerate(keys):
                if db.execute("INSERT OR IGNORE INTO rows VALUES (?, ?)", (key, count + len(new))).rowcount:
                    new.append(position)
            self._file.touch()
            # Ordinary writes report a full disk, where a mapped one would crash. Seeking by the
            # committed count overwrites whatever a killed writer left.
            with self._file.open("r+b") as file:
                file.seek(count * width * 4)
                file.write(vectors[new].astype("<f4").tobytes())
                file.flush()
                os.fsync(file.fileno())
            db.execute("INSERT OR REPLACE INTO shape VALUES (0, ?, ?)", (count + len(new), width))
        return self.rows(keys)

    def matrix(self) -> Vectors:
        """Every published row, memory-mapped and read-only."""
        with database(self._keys, SCHEMA) as db:
            shape = db.execute("SELECT count, width FROM shape").fetchone()
        if not shape:
            return np.empty((0, 0), dtype=np.float32)
        return np.asarray(np.memmap(self._file, dtype="<f4", mode="r", shape=shape))

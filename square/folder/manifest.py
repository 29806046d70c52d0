"""What an index knows of a folder's files: a table that is read and replaced whole."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.folder.scan import Scan
from square.system.files import check_format, replacing

FORMAT = 1
# Rows that name no vector.
PENDING, DAMAGED, OWN_OUTPUT = -1, -2, -3


@dataclass
class Manifest:
    names: list[str]
    sizes: NDArray[np.int64]
    mtimes: NDArray[np.int64]
    # Content hashes, and rows in the encoder's vector store.
    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    # Why a file has no vector, by name.
    errors: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Scan) -> "Manifest":
        count = len(found.names)
        sizes, mtimes = np.array(found.sizes, np.int64), np.array(found.mtimes, np.int64)
        return cls(found.names, sizes, mtimes, np.zeros(count, "S32"), np.full(count, PENDING, np.int64))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        if not path.exists():
            return cls.of(Scan())
        with np.load(path, allow_pickle=False) as table:
            check_format(f"the index {path}", int(table["format"]), FORMAT)
            names = os.fsdecode(table["names"].tobytes())
            columns = [table[name] for name in ("sizes", "mtimes", "keys", "rows")]
            errors = json.loads(str(table["errors"]))
            return cls(names.split("\0") if names else [], *columns, errors=errors)  # type: ignore[misc]

    def write(self, path: Path) -> None:
        names = np.frombuffer(os.fsencode("\0".join(self.names)), np.uint8)
        columns = {name: getattr(self, name) for name in ("sizes", "mtimes", "keys", "rows")}
        with replacing(path) as file:
            np.savez(file, format=FORMAT, names=names, errors=json.dumps(self.errors), **columns)

    def same_files(self, other: "Manifest") -> bool:
        return (
            self.names == other.names
            and np.array_equal(self.sizes, other.sizes)
            and np.array_equal(self.mtimes, other.mtimes)
        )

    def inherit(self, old: "Manifest") -> None:
        """Takes over what `old` knows of every file with the same name, size and time."""
        known = {name: position for position, name in enumerate(old.names)}
        theirs = np.array([known.get(name, -1) for name in self.names], np.intp)
        ours = np.flatnonzero(theirs >= 0)
        ours = ours[
            (self.sizes[ours] == old.sizes[theirs[ours]]) & (self.mtimes[ours] == old.mtimes[theirs[ours]])
        ]
        self.keys[ours], self.rows[ours] = old.keys[theirs[ours]], old.rows[theirs[ours]]
        self.errors = {self.names[p]: old.errors[self.names[p]] for p in np.flatnonzero(self.rows == DAMAGED)}

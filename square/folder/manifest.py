"""What an index knows of a folder's files: a table that is read and replaced whole."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.folder.facts import Facts, unread
from square.folder.scan import Scan
from square.store.vectors import VectorStore
from square.system.files import NPZ_DAMAGE, check_format, replacing
from square.system.progress import log

FORMAT = 2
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
    # The vector store's, when these rows were taken from it.
    epoch: str = ""
    facts: Facts = field(default_factory=lambda: unread(0))

    def __post_init__(self) -> None:
        if len(self.facts) != len(self.names):
            self.facts = unread(len(self.names))

    @classmethod
    def of(cls, found: Scan) -> "Manifest":
        count = len(found.names)
        sizes, mtimes = np.array(found.sizes, np.int64), np.array(found.mtimes, np.int64)
        return cls(found.names, sizes, mtimes, np.zeros(count, "S32"), np.full(count, PENDING, np.int64))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        if not path.exists():
            return cls.of(Scan())
        try:
            with np.load(path, allow_pickle=False) as table:
                check_format(f"the index {path}", version := int(table["format"]), FORMAT)
                names = os.fsdecode(table["names"].tobytes())
                sizes, mtimes, keys, rows = (table[name] for name in ("sizes", "mtimes", "keys", "rows"))
                errors, epoch = json.loads(str(table["errors"])), str(table.get("epoch", ""))
                facts = table.get("facts", unread(0))
        except NPZ_DAMAGE:
            log.warning(f"{path} is damaged, so the folder's files will be listed again.")
            return cls.of(Scan())
        if version == 1:
            # It also condemned files that were only out of reach, or of kinds that are read now.
            rows[rows == DAMAGED] = PENDING
        return cls(names.split("\0") if names else [], sizes, mtimes, keys, rows, errors, epoch, facts)

    def write(self, path: Path) -> None:
        names = np.frombuffer(os.fsencode("\0".join(self.names)), np.uint8)
        columns = {
            name: getattr(self, name) for name in ("sizes", "mtimes", "keys", "rows", "epoch", "facts")
        }
        with replacing(path) as file:
            np.savez(file, format=FORMAT, names=names, errors=json.dumps(self.errors), **columns)

    def align(self, store: VectorStore) -> bool:
        """Finds each vector again by its key, unless the store is as it was. Says whether any has moved."""
        epoch, held = store.epoch, np.flatnonzero(self.rows >= 0)
        # An older copy of the store has the same epoch, and lacks the newest row.
        newest = held[[self.rows[held].argmax()]] if len(held) else held
        if self.epoch == epoch and np.array_equal(self._rows_in(store, newest), self.rows[newest]):
            return False
        before, self.rows[held] = self.rows[held], self._rows_in(store, held)
        moved = bool(self.epoch) or not np.array_equal(before, self.rows[held])
        self.epoch = epoch
        return moved

    def _rows_in(self, store: VectorStore, positions: NDArray[np.intp]) -> NDArray[np.int64]:
        return store.rows([key.decode() for key in self.keys[positions]])

    def same_files(self, other: "Manifest") -> bool:
        return (
            self.names == other.names
            and np.array_equal(self.sizes, other.sizes)
            and np.array_equal(self.mtimes, other.mtimes)
        )

    def inherit(self, old: "Manifest") -> None:
        """Takes over what `old` knows of every file with the same name, size and time."""
        self.epoch = old.epoch
        known = {name: position for position, name in enumerate(old.names)}
        theirs = np.array([known.get(name, -1) for name in self.names], np.intp)
        ours = np.flatnonzero(theirs >= 0)
        ours = ours[
            (self.sizes[ours] == old.sizes[theirs[ours]]) & (self.mtimes[ours] == old.mtimes[theirs[ours]])
        ]
        self.keys[ours], self.rows[ours] = old.keys[theirs[ours]], old.rows[theirs[ours]]
        self.facts[ours] = old.facts[theirs[ours]]
        self.errors = {self.names[p]: old.errors[self.names[p]] for p in np.flatnonzero(self.rows == DAMAGED)}

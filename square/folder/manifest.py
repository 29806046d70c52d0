"""What an index knows of a folder's files: a table that is read and replaced whole."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.folder.facts import Facts, unread
from square.folder.scan import Scan
from square.item import WHOLE, View
from square.store.stored_rows import StoredRows
from square.system.files import NPZ_DAMAGE, check_format, replacing
from square.system.progress import log

FORMAT = 3
# What `rows` holds for a file that is not embedded yet, cannot be read, is a grid or sheet of square's,
# or is the short video of a Live Photo.
PENDING, DAMAGED, OWN_OUTPUT, LIVE_PHOTO = -1, -2, -3, -4


@dataclass
class Manifest(StoredRows):
    names: list[str]
    sizes: NDArray[np.int64]
    mtimes: NDArray[np.int64]
    # Content hashes, and rows in the encoder's vector store.
    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    # Why a file has no vector, by name.
    errors: dict[str, str] = field(default_factory=dict)
    epoch: str = ""
    facts: Facts = field(default_factory=lambda: unread(0))
    # How each picture was embedded.
    view: View = WHOLE

    def __post_init__(self) -> None:
        if len(self.facts) != len(self.names):
            self.facts = unread(len(self.names))

    @classmethod
    def of(cls, found: Scan) -> "Manifest":
        """These files, with none of them embedded yet."""
        count = len(found.names)
        sizes, mtimes = np.array(found.sizes, np.int64), np.array(found.mtimes, np.int64)
        return cls(found.names, sizes, mtimes, np.zeros(count, "S32"), np.full(count, PENDING, np.int64))

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        if not path.exists():
            return cls.of(Scan())
        try:
            with np.load(path, allow_pickle=False) as table:
                version = int(table["format"])
                check_format(f"the index {path}", version, FORMAT)
                joined_names = os.fsdecode(table["names"].tobytes())
                sizes, mtimes, keys, rows = (table[name] for name in ("sizes", "mtimes", "keys", "rows"))
                errors, epoch = json.loads(str(table["errors"])), str(table.get("epoch", ""))
                facts, view = table.get("facts", unread(0)), View(pad=bool(table.get("padded", False)))
        except NPZ_DAMAGE:
            log.warning(f"{path} is damaged, so the folder's files will be listed again.")
            return cls.of(Scan())
        if version == 1:
            # That format also marked files as damaged that were only out of reach, or can be read now.
            rows[rows == DAMAGED] = PENDING
        names = joined_names.split("\0") if joined_names else []
        return cls(names, sizes, mtimes, keys, rows, errors, epoch, facts, view)

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez(
                file,
                format=FORMAT,
                names=np.frombuffer(os.fsencode("\0".join(self.names)), np.uint8),
                sizes=self.sizes,
                mtimes=self.mtimes,
                keys=self.keys,
                rows=self.rows,
                errors=json.dumps(self.errors),
                epoch=self.epoch,
                facts=self.facts,
                padded=self.view.pad,
            )

    def same_files(self, other: "Manifest") -> bool:
        return (
            self.names == other.names
            and np.array_equal(self.sizes, other.sizes)
            and np.array_equal(self.mtimes, other.mtimes)
        )

    def inherit(self, old: "Manifest") -> None:
        """Takes over what `old` knows of every file with the same name, size and time."""
        self.epoch, self.view = old.epoch, old.view
        old_positions = {name: position for position, name in enumerate(old.names)}
        in_old = np.array([old_positions.get(name, -1) for name in self.names], np.intp)
        ours = np.flatnonzero(in_old >= 0)
        theirs = in_old[ours]
        unchanged = (self.sizes[ours] == old.sizes[theirs]) & (self.mtimes[ours] == old.mtimes[theirs])
        ours, theirs = ours[unchanged], theirs[unchanged]
        self.keys[ours], self.rows[ours] = old.keys[theirs], old.rows[theirs]
        self.facts[ours] = old.facts[theirs]
        damaged = [self.names[position] for position in np.flatnonzero(self.rows == DAMAGED)]
        self.errors = {name: old.errors[name] for name in damaged}

"""What an index knows of a folder's files: a table that is read and replaced whole."""

import json
import os
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.facts.table import Facts, as_arrays, completed, from_arrays, unread
from square.folder.scan import Scan
from square.item import WHOLE, View
from square.store.stored_rows import StoredRows
from square.system.files import NPZ_DAMAGE, check_format, replacing
from square.system.progress import log

FORMAT = 4
# What `rows` holds for a file that is not embedded yet, cannot be read, is a grid or sheet of square's,
# is the short video of a Live Photo, or is a RAW file that its JPEG stands for.
PENDING, DAMAGED, OWN_OUTPUT, LIVE_PHOTO, PAIRED_RAW = -1, -2, -3, -4, -5
UNKNOWN_TIME = -1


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
    # As in `Scan`. A file with no sidecar has the stamp 0.
    ctimes: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    sidecar_stamps: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    # Formats before 4 have no ctimes. For them, this is when the list was written.
    written_at: int = UNKNOWN_TIME

    def __post_init__(self) -> None:
        count = len(self.names)
        self.facts = completed(self.facts) if len(self.facts) == count else unread(count)
        if len(self.ctimes) != count:
            self.ctimes = np.full(count, UNKNOWN_TIME, np.int64)
        if len(self.sidecar_stamps) != count:
            self.sidecar_stamps = np.zeros(count, np.int64)

    @classmethod
    def of(cls, found: Scan) -> "Manifest":
        """These files, with none of them embedded yet."""
        sizes, mtimes, ctimes = (
            np.array(each, np.int64) for each in (found.sizes, found.mtimes, found.ctimes)
        )
        stamps = np.fromiter(map(found.sidecar_stamps.get, found.names, repeat(0)), np.int64)
        keys, rows = np.zeros(len(sizes), "S32"), np.full(len(sizes), PENDING, np.int64)
        return cls(found.names, sizes, mtimes, keys, rows, ctimes=ctimes, sidecar_stamps=stamps)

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
                facts, view = from_arrays(table), View(pad=bool(table.get("padded", False)))
                names = joined_names.split("\0") if joined_names else []
                manifest = cls(names, sizes, mtimes, keys, rows, errors, epoch, facts, view)
                if version >= 4:
                    manifest.ctimes, manifest.sidecar_stamps = table["ctimes"], table["sidecar_stamps"]
                else:
                    manifest.written_at = path.stat().st_mtime_ns
                    # Earlier releases could not read some files that this one can.
                    rows[rows == DAMAGED] = PENDING
        except NPZ_DAMAGE:
            log.warning(f"{path} is damaged, so the folder's files will be listed again.")
            return cls.of(Scan())
        return manifest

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
                padded=self.view.pad,
                ctimes=self.ctimes,
                sidecar_stamps=self.sidecar_stamps,
                **as_arrays(self.facts),  # type: ignore[arg-type]
            )

    def same_files(self, other: "Manifest") -> bool:
        return (
            self.names == other.names
            and np.array_equal(self.sizes, other.sizes)
            and np.array_equal(self.mtimes, other.mtimes)
            and np.array_equal(self.ctimes, other.ctimes)
            and np.array_equal(self.sidecar_stamps, other.sidecar_stamps)
        )

    def inherit(self, old: "Manifest") -> None:
        """Takes over the vectors of unchanged files, and their facts unless a sidecar has changed."""
        self.epoch, self.view = old.epoch, old.view
        old_positions = {name: position for position, name in enumerate(old.names)}
        in_old = np.array([old_positions.get(name, -1) for name in self.names], np.intp)
        ours = np.flatnonzero(in_old >= 0)
        theirs = in_old[ours]

        looks_same = (self.sizes[ours] == old.sizes[theirs]) & (self.mtimes[ours] == old.mtimes[theirs])
        same_ctime = self.ctimes[ours] == old.ctimes[theirs]
        same_content = looks_same & (same_ctime | (self.ctimes[ours] < old.written_at))
        self.keys[ours[same_content]] = old.keys[theirs[same_content]]
        self.rows[ours[same_content]] = old.rows[theirs[same_content]]
        same_facts = looks_same & same_ctime & (self.sidecar_stamps[ours] == old.sidecar_stamps[theirs])
        self.facts[ours[same_facts]] = old.facts[theirs[same_facts]]

        damaged = [self.names[position] for position in np.flatnonzero(self.rows == DAMAGED)]
        self.errors = {name: old.errors[name] for name in damaged}

"""The parts of many files, with their vectors' rows. A file is known here by its content, not its name."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from square.gallery.exact import Mask, Positions, joined_ranges
from square.regions.finding import FileParts, Part, PartKind
from square.store.stored_rows import StoredRows
from square.system.files import NPZ_DAMAGE, check_format, replacing
from square.system.progress import log

FORMAT = 1
# In both, NaN stands for None.
FILE = np.dtype([("key", "S32"), ("parts", "i8"), ("duration", "f8")])
PART = np.dtype([("kind", "i1"), ("box", "f4", 4), ("time", "f8"), ("until", "f8")])

Records = NDArray[np.void]


@dataclass
class PartTable(StoredRows):
    """`parts`, `keys` and `rows` hold the first file's parts, then the second's, and so on."""

    files: Records
    parts: Records
    # The key of each part's vector, and its row in the vector store, which is -1 until it is embedded.
    keys: NDArray[np.bytes_]
    rows: NDArray[np.int64]
    # What could not be read of a video, by the file's key.
    damage: dict[str, str] = field(default_factory=dict)
    # The rows are good only while the vector store has this epoch.
    epoch: str = ""
    # A hash of the options with which the parts were found.
    recipe: str = ""

    @classmethod
    def of(cls, file_keys: Sequence[bytes] = (), found: Sequence[FileParts] = ()) -> "PartTable":
        """These files' parts, with none of them embedded yet."""
        pairs = list(zip(file_keys, found, strict=True))
        files = np.array([(key, len(file.parts), file.duration) for key, file in pairs], FILE)
        parts = np.fromiter((_record(part) for file in found for part in file.parts), PART)
        damage = {key.decode(): file.damage for key, file in pairs if file.damage}
        return cls(files, parts, np.zeros(len(parts), "S32"), np.full(len(parts), -1, np.int64), damage)

    @classmethod
    def read(cls, path: Path) -> "PartTable":
        if not path.exists():
            return cls.of()
        try:
            with np.load(path, allow_pickle=False) as table:
                check_format(f"the index {path}", int(table["format"]), FORMAT)
                files, parts, keys, rows = (table[name] for name in ("files", "parts", "keys", "rows"))
                return cls(files, parts, keys, rows, **json.loads(str(table["about"])))
        except NPZ_DAMAGE:
            log.warning(
                f"{path} is damaged, so regions and frames are left out until `square index` has run."
            )
            return cls.of()

    def write(self, path: Path) -> None:
        about = json.dumps({"damage": self.damage, "epoch": self.epoch, "recipe": self.recipe})
        with replacing(path) as file:
            np.savez(
                file,
                format=FORMAT,
                files=self.files,
                parts=self.parts,
                keys=self.keys,
                rows=self.rows,
                about=about,
            )

    @property
    def complete(self) -> Mask:
        """For each file, whether all its parts have vectors."""
        owners = np.repeat(np.arange(len(self.files)), self.files["parts"])
        return np.bincount(owners[self.rows < 0], minlength=len(self.files)) == 0

    def only(self, files: Mask) -> "PartTable":
        parts, kept = np.repeat(files, self.files["parts"]), self.files[files]
        damage = {key: why for key, why in self.damage.items() if key.encode() in kept["key"]}
        return PartTable(
            kept, self.parts[parts], self.keys[parts], self.rows[parts], damage, self.epoch, self.recipe
        )

    def followed_by(self, other: "PartTable") -> "PartTable":
        files, parts = np.concatenate([self.files, other.files]), np.concatenate([self.parts, other.parts])
        keys, rows = np.concatenate([self.keys, other.keys]), np.concatenate([self.rows, other.rows])
        return PartTable(files, parts, keys, rows, self.damage | other.damage, self.epoch, self.recipe)

    def durations(self, file_keys: NDArray[np.bytes_]) -> NDArray[np.float64]:
        """For each of these files, its length in seconds, or NaN."""
        asked, found = self._find(file_keys)
        durations = np.full(len(file_keys), np.nan)
        durations[asked] = self.files["duration"][found]
        return durations

    def embedded_parts(self, file_keys: NDArray[np.bytes_]) -> tuple[Positions, Positions]:
        """The parts of these files that have vectors: each one's place in `file_keys`, and in this table."""
        asked, found = self._find(file_keys)
        counts = self.files["parts"]
        starts = np.cumsum(counts) - counts
        owners, parts = np.repeat(asked, counts[found]), joined_ranges(starts[found], counts[found])
        has_vector = self.rows[parts] >= 0
        return owners[has_vector], parts[has_vector]

    def _find(self, file_keys: NDArray[np.bytes_]) -> tuple[Positions, Positions]:
        """The places of the keys that this table has, and the places of their files in it."""
        order = np.argsort(self.files["key"])
        asked = np.flatnonzero(np.isin(file_keys, self.files["key"]))
        return asked, order[np.searchsorted(self.files["key"], file_keys[asked], sorter=order)]


def whole_photos(count: int) -> Records:
    return np.full(count, np.array((PartKind.WHOLE, None, None, None), PART))


def _record(part: Part) -> tuple[object, ...]:
    return part.kind, part.item.view.box, part.item.view.time, part.until

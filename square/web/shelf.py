"""A folder of files by name that stays within a size."""

import os
from collections import OrderedDict
from pathlib import Path
from threading import Lock

from square.files import replacing

# Even the smallest file takes a block of the disk.
BLOCK = 4096


class Shelf:
    """Drops the files that were used longest ago."""

    def __init__(self, folder: Path, capacity: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.capacity = capacity
        files = sorted(os.scandir(folder), key=lambda file: file.stat().st_mtime)
        self._sizes = OrderedDict((file.name, max(BLOCK, file.stat().st_size)) for file in files)
        self._total = sum(self._sizes.values())
        self._lock = Lock()

    def get(self, name: str) -> Path | None:
        """Any text may be asked for: only a name that was put here is found."""
        with self._lock:
            if name not in self._sizes or not (self.folder / name).exists():
                return None
            self._sizes.move_to_end(name)
        return self.folder / name

    def put(self, name: str, data: bytes) -> Path:
        if known := self.get(name):
            return known
        with replacing(self.folder / name) as file:
            file.write(data)
        with self._lock:
            self._total -= self._sizes.pop(name, 0)
            self._sizes[name] = max(BLOCK, len(data))
            self._total += self._sizes[name]
            while self._total > self.capacity and len(self._sizes) > 1:
                self._drop(next(iter(self._sizes)))
        return self.folder / name

    def drop(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def _drop(self, name: str) -> None:
        self._total -= self._sizes.pop(name, 0)
        (self.folder / name).unlink(missing_ok=True)

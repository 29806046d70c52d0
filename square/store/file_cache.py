"""Files by name that stay within a size: uploads, thumbnails and grids."""

import hashlib
import io
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from square.errors import DamagedFile
from square.system.cache import is_damage, plain_diskcache
from square.system.progress import log

# The version of what is kept under the cache's shelves/ folder.
FORMAT = 2


class FileCache:
    """Drops the files that were used longest ago, and those that are damaged."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder = folder
        self._settings = {"size_limit": capacity, "eviction_policy": "least-recently-used", "cull_limit": 0}
        try:
            self._files = plain_diskcache(folder, **self._settings)
        except DamagedFile as error:
            self._start_afresh(error)

    def get(self, name: str) -> Path | None:
        """The file that was put here under this name, or None. Any text is safe as a name."""
        with self._clearing_damage():
            file, checksum = self._files.get(ascii(name), read=True, tag=True, retry=True)
            if file is None:
                return None
            with file:
                # Earlier releases kept no checksum.
                if checksum in (None, content_name(file.read())):
                    return Path(file.name)
            self.drop(name)
        return None

    def put(self, name: str, data: bytes) -> Path:
        while not (path := self.get(name)):
            with self._clearing_damage():
                # Room is made first, so that the new file is never the one to go.
                self._files.cull(retry=True)
                self._files.set(ascii(name), io.BytesIO(data), read=True, tag=content_name(data), retry=True)
        return path

    def add(self, data: bytes) -> Path:
        return self.put(content_name(data), data)

    def drop(self, name: str) -> None:
        self._files.delete(ascii(name), retry=True)

    @contextmanager
    def _clearing_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            self._files.close()
            self._start_afresh(error)

    def _start_afresh(self, error: Exception) -> None:
        log.warning(f"Starting {self._folder} afresh: {error}.")
        shutil.rmtree(self._folder)
        self._files = plain_diskcache(self._folder, **self._settings)


def content_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def open_file_cache(cache: Path, name: str, capacity: int) -> FileCache:
    return FileCache(cache / "shelves" / f"v{FORMAT}" / name, capacity)


@lru_cache(8)
def uploads(cache: Path) -> FileCache:
    """References that came as bytes, from a browser or from Python."""
    return open_file_cache(cache, "uploads", 500_000_000)

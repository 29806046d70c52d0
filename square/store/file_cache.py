"""Files by name that stay within a size: uploads, thumbnails and grids."""

import hashlib
import io
import shutil
from functools import lru_cache
from pathlib import Path

from square.errors import DamagedFile
from square.system.cache import plain_diskcache
from square.system.progress import log

# The version of what is kept under the cache's shelves/ folder.
FORMAT = 2


class FileCache:
    """Drops the files that were used longest ago."""

    def __init__(self, folder: Path, capacity: int) -> None:
        settings = {"size_limit": capacity, "eviction_policy": "least-recently-used", "cull_limit": 0}
        try:
            self._files = plain_diskcache(folder, **settings)
        except DamagedFile as error:
            log.warning(f"Starting {folder} afresh: {error}.")
            shutil.rmtree(folder)
            self._files = plain_diskcache(folder, **settings)

    def get(self, name: str) -> Path | None:
        """The file that was put here under this name, or None. Any text is safe as a name."""
        file = self._files.get(ascii(name), read=True, retry=True)
        if file is None:
            return None
        with file:
            return Path(file.name)

    def put(self, name: str, data: bytes) -> Path:
        while not (path := self.get(name)):
            # Room is made first, so that the new file is never the one to go.
            self._files.cull(retry=True)
            self._files.set(ascii(name), io.BytesIO(data), read=True, retry=True)
        return path

    def add(self, data: bytes) -> Path:
        return self.put(content_name(data), data)

    def drop(self, name: str) -> None:
        self._files.delete(ascii(name), retry=True)


def content_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def open_file_cache(cache: Path, name: str, capacity: int) -> FileCache:
    return FileCache(cache / "shelves" / f"v{FORMAT}" / name, capacity)


@lru_cache(8)
def uploads(cache: Path) -> FileCache:
    """References that came as bytes, from a browser or from Python."""
    return open_file_cache(cache, "uploads", 500_000_000)

"""A checksum that a file carries within itself, for formats that have none of their own."""

import hashlib
import mmap
from pathlib import Path

_MARK, _DIGITS = "square-checksum:", 32
# Write this near the end of a file, wherever its format allows a text, and then call `fill_in`.
PLACEHOLDER = _MARK + "0" * _DIGITS


def fill_in(path: Path) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        start = data.rfind(_MARK.encode()) + len(_MARK)
        data[start : start + _DIGITS] = _checksum(data, start)


def is_garbled(path: Path) -> bool:
    """A file with no checksum, as earlier releases wrote them, passes."""
    if not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        mark = data.rfind(_MARK.encode())
        start = mark + len(_MARK)
        return mark >= 0 and data[start : start + _DIGITS] != _checksum(data, start)


def _checksum(data: mmap.mmap, start: int) -> bytes:
    """Of all the bytes but its own."""
    with memoryview(data) as view:
        digest = hashlib.sha256(view[:start])
        digest.update(view[start + _DIGITS :])
    return digest.hexdigest()[:_DIGITS].encode()

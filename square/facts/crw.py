"""Canon's first RAW format, which has heaps of records in place of EXIF (CIFF)."""

import os
import struct
from collections.abc import Iterator
from typing import IO

from square.facts.dates import date_of_timestamp
from square.facts.source import Source, camera_name

MAKE_AND_MODEL, CAPTURE_TIME = 0x080A, 0x180E
# The top byte of a record's tag tells these, which hold further records.
_HEAPS = (0x28, 0x30)
_MAX_DEPTH = 3


def read_crw(file: IO[bytes]) -> Source:
    file.seek(2)
    start = int.from_bytes(file.read(4), "little")
    records = dict(_records(file, start, file.seek(0, os.SEEK_END), _MAX_DEPTH))
    make, model, *_ = (records.get(MAKE_AND_MODEL, b"") + b"\0").decode(errors="replace").split("\0")
    seconds = int.from_bytes(records.get(CAPTURE_TIME, b"")[:4], "little")
    return Source(taken=date_of_timestamp(seconds, "CRW"), camera=camera_name(make, model))


def _records(file: IO[bytes], start: int, end: int, depth: int) -> Iterator[tuple[int, bytes]]:
    """The last four bytes of a heap say where its table of records is."""
    file.seek(end - 4)
    file.seek(start + int.from_bytes(file.read(4), "little"))
    count = min(int.from_bytes(file.read(2), "little"), 64)
    for tag, length, offset in list(struct.iter_unpack("<HII", file.read(10 * count))):
        if tag >> 8 in _HEAPS and depth:
            yield from _records(file, start + offset, start + offset + length, depth - 1)
        elif tag in (MAKE_AND_MODEL, CAPTURE_TIME):
            file.seek(start + offset)
            yield tag, file.read(min(length, 256))

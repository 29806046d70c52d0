"""The boxes of an ISO base media file, the container of JPEG XL, JPEG 2000 and Canon's CR3."""

import os
from collections.abc import Iterator
from typing import IO, NamedTuple


class Box(NamedTuple):
    # Its four letters, or the 16 bytes that name a `uuid` box.
    kind: bytes
    # Where its content is in the file. In a file that is cut short, the last box ends past the file's end.
    start: int
    end: int

    def read(self, file: IO[bytes], limit: int) -> bytes:
        file.seek(self.start)
        return file.read(min(self.end - self.start, limit))


def boxes(file: IO[bytes], parent: Box | None = None) -> Iterator[Box]:
    """The boxes directly inside `parent`, or at the top of the file."""
    file_end = file.seek(0, os.SEEK_END)
    position, end = (parent.start, min(parent.end, file_end)) if parent else (0, file_end)
    while position + 8 <= end:
        file.seek(position)
        size, kind = int.from_bytes(file.read(4)), file.read(4)
        if size == 1:
            size = int.from_bytes(file.read(8))
        elif size == 0:
            size = end - position
        if kind == b"uuid":
            kind = file.read(16)
        box = Box(kind, file.tell(), position + size)
        if box.end < box.start:
            return
        yield box
        position = box.end

"""Repairs files whose pixels are intact, but which Pillow refuses for odd metadata or a missing end."""

import re
import struct
from collections.abc import Iterator

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def repair_attempts(data: bytes) -> Iterator[list[bytes]]:
    """Each attempt is one or more repaired files. If they do not decode alike, some pixels were missing."""
    if data.startswith(b"\xff\xd8"):
        for metadata in ((b"Adobe", b"Exif", b"ICC_PROFILE"), (b"Adobe",)):
            bare = _bare_jpeg(data, metadata)
            # If pixels are missing, the decoder reads on into the filling, and the two files differ.
            yield [bare + filling * 4096 + _END for filling in (b"\0", b"\xa5")]
    elif data.startswith(b"\x89PNG"):
        yield [_bare_png(data, (*_PNG_PIXELS, b"eXIf", b"cICP"))]
    elif data.startswith(b"RIFF"):
        metadata_start = max(data.rfind(b"EXIF"), data.rfind(b"XMP "))
        body = data[8:metadata_start] if metadata_start > 30 else data[8:]
        yield [b"RIFF" + struct.pack("<I", len(body)) + body]
    elif data[4:8] == b"ftyp":
        # Decoders skip the EXIF item once it is renamed, and the brand mif2 adds nothing that they need.
        yield [data[:8] + data[8:12].replace(b"mif2", b"mif1") + data[12:].replace(b"Exif", b"skip", 1)]


def _bare_jpeg(data: bytes, metadata: tuple[bytes, ...]) -> bytes:
    """The file up to the end of its last scan, with only this `metadata`. Empty if a scan is missing."""
    pieces, position = [data[:2]], 2
    scanning, coefficients_left = False, 0
    while found := _MARKER.search(data, position):
        marker, start = found[0][1], found.end() + 2
        if scanning:
            pieces.append(data[position : found.start()])
            if coefficients_left <= 0:
                return b"".join(pieces)
        position = max(start, found.end() + int.from_bytes(data[found.end() : start]))
        body = data[start:position]
        if marker < 0xE0 or (body.startswith(metadata) and len(body) >= 12):
            pieces.append(data[found.start() : position])
        # A frame has 64 coefficients for each channel, and each scan completes some of them.
        if marker in _FRAMES and len(body) > 5:
            coefficients_left = 64 * body[5]
        elif marker == _SCAN and len(body) > 5:
            first, last, precision = body[-3:]
            scanning = True
            if precision % 16 == 0:  # The scan holds their lowest bit.
                coefficients_left -= body[0] * (last - first + 1)
    if coefficients_left > 0:
        return b""
    return b"".join(pieces) + data[position:].removesuffix(b"\xff")


def _bare_png(data: bytes, kept: tuple[bytes, ...]) -> bytes:
    pieces, position = [data[:8]], 8
    while position + 8 < len(data):
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if data[position + 4 : position + 8] in kept:
            pieces.append(data[position:end])
        position = end
    return b"".join(pieces)

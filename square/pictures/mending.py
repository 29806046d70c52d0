"""Files whose pixels are sound, without the odd metadata or last bytes that made Pillow refuse them."""

import io
import re
import struct
from collections.abc import Iterator

from PIL import Image

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_FRAMES, _SCAN = (0xC0, 0xC1, 0xC2), 0xDA
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def mended(data: bytes) -> Iterator[list[bytes]]:
    """Each attempt is one or more files. They must decode alike, or some pixels were missing."""
    if data.startswith(b"\xff\xd8"):
        for metadata in ((b"Adobe", b"Exif", b"ICC_PROFILE"), (b"Adobe",)):
            bare = _bare_jpeg(data, metadata)
            # A decoder that runs short reads on into the filling.
            yield [bare + filling * 4096 + _END for filling in (b"\0", b"\xa5")]
    elif data.startswith(b"\x89PNG"):
        yield [_bare_png(data, (*_PNG_PIXELS, b"eXIf", b"cICP"))]
    elif data.startswith(b"RIFF"):
        cut = max(data.rfind(b"EXIF"), data.rfind(b"XMP "))
        yield [
            b"RIFF" + struct.pack("<I", len(body)) + body for body in [data[8:cut] if cut > 30 else data[8:]]
        ]
    elif data[4:8] == b"ftyp":
        # Under another name, the EXIF item is passed over. mif2 adds nothing that decoding needs.
        yield [data[:8] + data[8:12].replace(b"mif2", b"mif1") + data[12:].replace(b"Exif", b"skip", 1)]


def _bare_jpeg(data: bytes, metadata: tuple[bytes, ...]) -> bytes:
    """Up to the end of its last scan, with no end marker. Empty if it lacks a scan."""
    pieces, position, scanning, owed = [data[:2]], 2, False, 0
    while found := _MARKER.search(data, position):
        marker, start = found[0][1], found.end() + 2
        if scanning:
            pieces.append(data[position : found.start()])
            if owed <= 0:
                return b"".join(pieces)
        position = max(start, found.end() + int.from_bytes(data[found.end() : start]))
        body = data[start:position]
        if marker < 0xE0 or (body.startswith(metadata) and len(body) >= 12):
            pieces.append(data[found.start() : position])
        # A frame has 64 coefficients for each channel, and each scan completes some of them.
        if marker in _FRAMES and len(body) > 5:
            owed = 64 * body[5]
        elif marker == _SCAN and len(body) > 5:
            first, last, precision = body[-3:]
            scanning, owed = True, owed - body[0] * (last - first + 1) * (precision % 16 == 0)
    return b"".join(pieces) + data[position:].removesuffix(b"\xff") if owed <= 0 else b""


def _bare_png(data: bytes, kept: tuple[bytes, ...]) -> bytes:
    pieces, position = [data[:8]], 8
    while position + 8 < len(data):
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if data[position + 4 : position + 8] in kept:
            pieces.append(data[position:end])
        position = end
    return b"".join(pieces)


def refusal(data: bytes, formats: tuple[str, ...]) -> str:
    """Why a file was not recognised. `Image.open` keeps its decoders' reasons to itself."""
    if not data:
        return "the file is empty"
    if data[4:8] == b"ftyp" and data[8:12] in (b"msf1", b"hevc", b"hevx", b"hevs"):
        return "a HEIC sequence, which square does not read; export one frame"
    for name in formats:
        open_as, accepts = Image.OPEN.get(name, (None, None))
        if open_as and accepts and accepts(data[:16]):
            try:
                open_as(io.BytesIO(data), "")
            except Exception as error:  # Decoders raise nearly every built-in type on damaged files.
                return f"the {name} decoder refuses it ({' '.join(str(error).split())[:200]})"
    return "not an image in a format that square reads"

"""A PNG file's chunks of metadata. Pillow reads those after the pixels only by decoding them all."""

import struct
from contextlib import suppress
from email.utils import parsedate
from typing import IO, Any

from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngStream

from square.facts.dates import parse_date
from square.facts.header import Header
from square.facts.source import Source


def read_png(file: IO[bytes], header: Header) -> None:
    chunks = _read_chunks(file)
    info = chunks.im_info
    header.add_exif_block(info.get("exif") or _raw_profile(info, "exif") or _raw_profile(info, "APP1"))
    header.xmp += [info.get("xmp", b""), _raw_profile(info, "xmp")]
    header.iptc += [_raw_profile(info, "iptc"), _raw_profile(info, "8bim")]
    header.set_size(*chunks.im_size, header.exif[0].value(Tag.Orientation) if header.exif else None)
    created = info.get("Creation Time", "")
    if parts := parsedate(created):  # The standard's own form is "Sat, 15 Jun 2019 12:00:00 GMT".
        created = "{}-{}-{} {:02}:{:02}:{:02}".format(*parts)
    header.own = Source(digitised=parse_date(created, "PNG"))


def _read_chunks(file: IO[bytes]) -> PngStream:
    file.seek(8)
    chunks, kind = PngStream(file), b""
    with suppress(SyntaxError, struct.error):  # A damaged file gives the chunks before the damage.
        while kind != b"IEND":
            kind, start, length = chunks.read()
            if kind in (b"IHDR", b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
                with suppress(ValueError, OSError):  # It is too large, or cut short.
                    chunks.call(kind, start, length)
            file.seek(start + length + 4)
    return chunks


def _raw_profile(info: dict[Any, Any], name: str) -> bytes:
    """ImageMagick and ExifTool write a block as text: its name, its length, and its bytes in hex."""
    *_, digits = info.get(f"Raw profile type {name}", "").split("\n", 3)
    with suppress(ValueError):
        return bytes.fromhex(digits)
    return b""

"""The containers of camera RAW files, with only as much inside as their metadata needs."""

import io
import struct

import numpy as np
import tifffile
from photos import scene

CANON = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")


def jpeg():
    scene(1).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()


def directory(tags, at=8):
    """A little-endian TIFF directory that will lie at this offset. A value is a number or bytes."""
    table, rest = struct.pack("<H", len(tags)), b""
    for tag, value in sorted(tags.items()):
        if isinstance(value, int):
            table += struct.pack("<HHII", tag, 4, 1, value)
        else:
            table += struct.pack("<HHII", tag, 7, len(value), at + 6 + 12 * len(tags) + len(rest))
            rest += value + bytes(len(value) % 2)
    return table + bytes(4) + rest


def tiff_based(make):
    """As NEF, ARW, PEF and most others are: an icon, and the sensor's data in a directory below it."""
    with tifffile.TiffWriter(buffer := io.BytesIO()) as file:
        camera = [(271, "s", 0, make)]
        file.write(
            np.asarray(scene(1, (160, 120))), subfiletype=1, subifds=1, extratags=camera, metadata=None
        )
        mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        file.write(np.full((480, 640), 900, np.uint16), photometric=32803, extratags=mosaic, metadata=None)
    return buffer.getvalue()


def cr2():
    image = {256: 8, 257: 8, 273: 512, 279: 64}
    first = directory(image, 16)[:-4] + struct.pack("<I", 128)
    return (b"II*\0\x10\0\0\0CR\2\0\x80\0\0\0" + first).ljust(128, b"\0") + directory(image, 128).ljust(
        448, b"\0"
    )


def orf():
    return (b"IIRO\x08\0\0\0" + directory({256: 8, 257: 8, 273: 128, 279: 64})).ljust(192, b"\0")


def rw2():
    tags = {1: b"0310..", 0x2E: jpeg(), 273: 0xFFFFFFFF, 279: 2000, 280: 1 << 15}
    head = b"IIU\0\x18\0\0\0" + bytes.fromhex("88e774d8f8251d4d947a6e77822b5d6a")
    return (head + directory(tags, 24)).ljust((1 << 15) + 2000, b"\0")


def raf():
    preview = jpeg()
    after = 148 + len(preview) + 4 - len(preview) % 4
    extents = struct.pack(">6I", 148, len(preview), after, 4, after + 4, 64)
    head = b"FUJIFILMCCD-RAW 0201FF383501".ljust(60, b"\0") + b"0100".ljust(24, b"\0") + extents
    return (head.ljust(148, b"\0") + preview).ljust(after + 68, b"\0")


def box(kind, content):
    return struct.pack(">I", 8 + len(content)) + kind + content


def cr3():
    blocks = [box(kind, b"II*\0\x08\0\0\0" + directory(tags)) for kind, tags in CR3_DIRECTORIES.items()]
    canon = box(b"uuid", CANON + box(b"CNCV", b"CanonCR3_001/00.09.00/00.00.00") + b"".join(blocks))
    return box(b"ftyp", b"crx \0\0\0\1crx isom") + box(b"moov", canon) + box(b"mdat", bytes(64))


CR3_DIRECTORIES = {b"CMT1": {256: 8, 257: 8}, b"CMT2": {0xA002: 8}, b"CMT4": {5: 0}}


def crw():
    def heap(records):
        data, table = b"", struct.pack("<H", len(records))
        for tag, value in records.items():
            table += struct.pack("<HII", tag, len(value), len(data))
            data += value
        return data + table + struct.pack("<I", len(data))

    camera = heap({0x080A: b"Canon\0Canon EOS 10D\0"})
    properties = heap({0x180E: struct.pack("<3I", 86400, 0, 0), 0x2807: camera})
    return b"II\x1a\0\0\0HEAPCCDR\2\0\1\0".ljust(26, b"\0") + heap({0x2005: bytes(64), 0x300A: properties})

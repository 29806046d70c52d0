"""Where each kind of file keeps its size and its EXIF, XMP and IPTC blocks."""

import io
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

from PIL import Image
from PIL.ExifTags import Base as Tag

from square.facts.crw import read_crw
from square.facts.exif import Exif
from square.facts.header import MAX_BYTES, Header
from square.facts.png import read_png
from square.facts.video import read_video_tags
from square.item import is_video
from square.pictures import ifd, isobmff, jpegxl, raw, tiff
from square.pictures.decoding import FORMATS, configure_pillow
from square.pictures.video import Video

_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_PANASONIC_PREVIEW, _PHOTOSHOP_IPTC = 0x2E, 0x0404
# The boxes that hold each block, in JPEG XL and then in JPEG 2000 and CR3.
_EXIF_BOXES = (b"Exif", b"JpgTiffExif->JP2")
_XMP_BOXES = (b"xml ", bytes.fromhex("be7acfcb97a942e89c71999491e3afac"))
_IPTC_BOX = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_CANON_BOX = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_COMPRESSED_BOX = b"brob"


def read_header(path: Path) -> Header:
    """A damaged file gives what was found before the damage."""
    header = Header()
    with suppress(Exception):  # Decoders raise nearly every built-in type on damaged files.
        if is_video(path):
            _read_video(path, header)
        elif path.is_file():  # Opening a pipe would wait for ever.
            with path.open("rb") as file:
                _read_picture(file, header)
    return header


def _read_video(path: Path, header: Header) -> None:
    with closing(Video(path)) as video:
        header.own = read_video_tags(video.tags)
        header.xmp.append(video.tags.get("xmp", "").encode())
        header.size = video.picture(0).size


def _read_picture(file: IO[bytes], header: Header) -> None:
    configure_pillow()
    head = file.read(16)
    if head.startswith((*tiff.SIGNATURES, *ifd.RAW_SIGNATURES)):
        _read_tiff(file, header)
    elif head.startswith(b"\x89PNG"):
        read_png(file, header)
    elif head.startswith(raw.RAF):
        _read_raf(file, header)
    elif head.startswith(raw.CRW):
        _read_crw(file, header)
    elif head[4:12] == raw.CR3_BRAND:
        _read_cr3(file, header)
    elif head.startswith(jpegxl.SIGNATURES):
        header.set_size(*jpegxl.header(file).size)
        _read_boxes(file, header)
    else:
        _read_with_pillow(file, header)
    if raw.is_raw(file):
        header.size = raw.upright_size(file) or header.size


def _read_with_pillow(file: IO[bytes], header: Header) -> None:
    image = Image.open(file, formats=FORMATS)
    header.set_size(*image.size)
    if image.format == "JPEG2000":
        _read_boxes(file, header)
    elif image.format == "GIF":
        file.seek(0)
        header.add_packet_in(file)
    header.add_exif_block(image.info.get("exif") or b"")
    header.xmp += [image.info.get("xmp") or b"", _extended_xmp(image)]
    header.iptc.append(image.info.get("photoshop", {}).get(_PHOTOSHOP_IPTC, b""))
    header.set_size(*image.size, image.getexif().get(Tag.Orientation))


def _extended_xmp(image: Image.Image) -> bytes:
    """XMP that is too long for a JPEG's segment goes on in others, each with a head of 40 bytes."""
    segments = [data for _, data in getattr(image, "applist", ()) if data.startswith(_EXTENDED_XMP)]
    # The heads differ only in their last field, the offset, so they sort in order.
    return b"".join(data[len(_EXTENDED_XMP) + 40 :] for data in sorted(segments))


def _read_tiff(file: IO[bytes], header: Header) -> None:
    header.add_exif(tags := Exif.read(file))
    first = tags.directories[0]
    width, height = (int(first.get(tag, 0)) for tag in (Tag.ImageWidth, Tag.ImageLength))
    header.set_size(width, height, first.get(Tag.Orientation))
    if preview := tags.data(_PANASONIC_PREVIEW):
        _read_with_pillow(io.BytesIO(preview), header)


def _read_raf(file: IO[bytes], header: Header) -> None:
    """All its metadata is in its preview."""
    offset, length = raw.raf_extents(file)[0]
    file.seek(offset)
    _read_with_pillow(io.BytesIO(file.read(min(length, MAX_BYTES))), header)


def _read_crw(file: IO[bytes], header: Header) -> None:
    header.own = read_crw(file)
    # Editors append their XMP.
    file.seek(max(0, file.seek(0, os.SEEK_END) - (1 << 18)))
    header.add_packet_in(file)


def _read_cr3(file: IO[bytes], header: Header) -> None:
    """Each directory of its EXIF is a box of its own."""
    _read_boxes(file, header)
    movie = next(box for box in isobmff.boxes(file) if box.kind == b"moov")
    canon = next(box for box in isobmff.boxes(file, movie) if box.kind == _CANON_BOX)
    directories = {}
    for box in isobmff.boxes(file, canon):
        if box.kind in (b"CMT1", b"CMT2", b"CMT4"):
            directories[box.kind] = next(ifd.directories(io.BytesIO(box.read(file, MAX_BYTES))))
    gps = directories.pop(b"CMT4", None)
    header.add_exif(Exif(list(directories.values()), gps))


def _read_boxes(file: IO[bytes], header: Header) -> None:
    for box in isobmff.boxes(file):
        if box.kind not in (*_EXIF_BOXES, *_XMP_BOXES, _IPTC_BOX, _COMPRESSED_BOX):
            continue
        kind, data = box.kind, box.read(file, MAX_BYTES)
        if kind == _COMPRESSED_BOX:
            import imagecodecs

            kind, data = data[:4], bytes(imagecodecs.brotli_decode(data[4:], out=MAX_BYTES))
        if kind in _EXIF_BOXES:
            header.add_exif_block(data)
        elif kind in _XMP_BOXES:
            header.xmp.append(data)
        elif kind == _IPTC_BOX:
            header.iptc.append(data)

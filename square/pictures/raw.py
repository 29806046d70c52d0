"""Camera RAW files, through the preview that the camera put inside."""

import io
import os
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from square.pictures import dng, ifd, isobmff, tiff

EXTENSIONS = frozenset("3fr arw cr2 cr3 crw dng erf iiq nef nrw orf pef raf rw2 rwl sr2 srw".split())  # noqa: SIM905
RAF, CRW, CR3_BRAND = b"FUJIFILM", b"II\x1a\0\0\0HEAP", b"ftypcrx "
# LibRaw's flips, as EXIF orientations.
ORIENTATIONS = {3: 3, 5: 8, 6: 6}
# A smaller preview is only an icon, and the sensor's data is developed in its place.
LEAST_PREVIEW = 256
CUT_SHORT = "a camera RAW file that is cut short"
_PANASONIC_OFFSET, _NO_OFFSET = 280, 0xFFFFFFFF
# The tags that say where a picture's data starts, and how long it is.
_EXTENT_TAGS = (
    (Tag.StripOffsets, Tag.StripByteCounts),
    (Tag.TileOffsets, Tag.TileByteCounts),
    (Tag.JpegIFOffset, Tag.JpegIFByteCount),
)

Admit = Callable[[int, int], None]


class _Extent(NamedTuple):
    """Where a header says that some data lies."""

    start: int
    end: int
    is_preview: bool = False


def preview(file: IO[bytes], decode: Callable[[IO[bytes]], Image.Image], admit: Admit) -> Image.Image | None:
    """None if the file is not RAW. `decode` reads a JPEG."""
    if not is_raw(file):
        return None
    import rawpy

    if is_cut_short(file):
        raise ValueError(CUT_SHORT)
    if not _has_raw_signature(file) and dng.holds_jpeg_xl(file):
        if image := dng.preview(file, LEAST_PREVIEW, admit):
            return image
        file = dng.uncompressed(file, admit)
    file.seek(0)
    try:
        photo = rawpy.imread(file)  # type: ignore[arg-type]
    except rawpy.LibRawError as error:
        if _has_raw_signature(file):
            raise ValueError(f"a camera RAW file that LibRaw cannot read ({type(error).__name__})") from None
        return None  # It is a plain TIFF that names a camera.
    with photo:
        pixels = photo.sizes.width * photo.sizes.height
        admit(pixels, 2 * pixels)
        return _picture(photo, decode)


def is_raw(file: IO[bytes]) -> bool:
    """Most RAW files are TIFFs, whose first picture is only an icon or the bare sensor data."""
    if _has_raw_signature(file):
        return True
    if _head(file).startswith(tiff.SIGNATURES):
        with suppress(Exception):  # A damaged one is left to the TIFF decoders, which say why.
            tags = next(ifd.directories(file))
            is_sensor_data = tags.get(Tag.PhotometricInterpretation) in (32803, 34892)
            return is_sensor_data or (Tag.Make in tags and Tag.SubIFDs in tags) or Tag.DNGVersion in tags
    return False


def is_cut_short(file: IO[bytes]) -> bool:
    length = file.seek(0, os.SEEK_END)
    try:
        missing = [extent for extent in _stated_extents(file) if extent.end > length] if is_raw(file) else []
    except Exception:  # LibRaw will say what else is wrong with the header.
        return False
    if any(extent.is_preview and extent.start < length for extent in missing):
        return True
    # Some cameras state wrong lengths for the sensor's data, so only reading it all can tell.
    return bool(missing) and not _unpacks(file)


def upright_size(file: IO[bytes]) -> tuple[int, int] | None:
    """The sensor's, or None if LibRaw cannot read the file."""
    import rawpy

    file.seek(0)
    # Given a path, LibRaw reads only the header. It is sure to open only those in ASCII.
    path = getattr(file, "name", None)
    source: Any = path if isinstance(path, str) and path.isascii() else file
    with suppress(rawpy.LibRawError), rawpy.imread(source) as photo:
        width, height = photo.sizes.width, photo.sizes.height
        return (height, width) if photo.sizes.flip in (5, 6) else (width, height)
    return None


def raf_extents(file: IO[bytes]) -> list[tuple[int, int]]:
    """The offset and the length of a Fujifilm file's preview, of its sensor's header and of its data."""
    file.seek(84)
    return list(struct.iter_unpack(">II", file.read(24).ljust(24, b"\xff")))


def _picture(photo: Any, decode: Callable[[IO[bytes]], Image.Image]) -> Image.Image:
    thumb = _thumb(photo)
    if (
        isinstance(thumb, bytes)
        and max(Image.open(io.BytesIO(thumb), formats=["JPEG"]).size) >= LEAST_PREVIEW
    ):
        image = decode(io.BytesIO(thumb))
    elif isinstance(thumb, np.ndarray) and max(thumb.shape) >= LEAST_PREVIEW:
        image = Image.fromarray(thumb.squeeze())
    else:
        return Image.fromarray(photo.postprocess(half_size=True, use_camera_wb=True).squeeze())
    image.getexif().setdefault(Tag.Orientation, ORIENTATIONS.get(photo.sizes.flip, 1))
    return image


def _thumb(photo: Any) -> Any:
    """A JPEG's bytes, an array of pixels, or None."""
    import rawpy

    try:
        return photo.extract_thumb().data
    except rawpy.LibRawError:
        return None


def _unpacks(file: IO[bytes]) -> bool:
    import rawpy

    file.seek(0)
    with suppress(rawpy.LibRawError), rawpy.imread(file) as photo:  # type: ignore[arg-type]
        photo.unpack()
        return True
    return False


def _stated_extents(file: IO[bytes]) -> Iterator[_Extent]:
    """A CRW states none. Its table of contents comes last, so LibRaw refuses one that is cut short."""
    head = _head(file)
    if head.startswith(RAF):
        yield from (_Extent(offset, offset + length) for offset, length in raf_extents(file))
    elif head[4:12] == CR3_BRAND:
        yield from (_Extent(box.start, box.end) for box in isobmff.boxes(file))
    elif not head.startswith(CRW):
        for directory in ifd.directories(file):
            yield from _extents_in(directory)
            for offset in ifd.values(directory, Tag.SubIFDs):
                if not ifd.directory_at(file, offset):  # It lies past the end, or among zeros never written.
                    yield _Extent(offset, sys.maxsize)


def _extents_in(directory: ifd.Directory) -> Iterator[_Extent]:
    for offset_tag, length_tag in _EXTENT_TAGS:
        offsets, lengths = ifd.values(directory, offset_tag), ifd.values(directory, length_tag)
        if offsets == [_NO_OFFSET]:
            offsets = ifd.values(directory, _PANASONIC_OFFSET)
        is_preview = directory.get(Tag.NewSubfileType) == dng.PREVIEW or offset_tag == Tag.JpegIFOffset
        for offset, length in zip(offsets, lengths, strict=False):
            yield _Extent(offset, offset + length, is_preview)


def _has_raw_signature(file: IO[bytes]) -> bool:
    head = _head(file)
    return (
        head.startswith((*ifd.RAW_SIGNATURES, RAF, CRW)) or head[4:12] == CR3_BRAND or head[8:11] == b"CR\2"
    )


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(16)

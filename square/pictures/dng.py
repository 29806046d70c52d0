"""DNG files that hold JPEG XL, which LibRaw cannot decode and tifffile can."""

import io
from collections.abc import Callable
from typing import IO, Any

from PIL import Image
from PIL.ExifTags import Base as Tag

from square.pictures import ifd, tiff

JPEG_XL = 52546
# The subfile type of a smaller version of the picture.
PREVIEW = 1
_ROW_INTERLEAVE, _COLUMN_INTERLEAVE = 50975, 52547
# What LibRaw needs to develop the sensor's data: the camera, its colour filters, levels and matrices.
_DEVELOPING_TAGS = {Tag.Make, Tag.Model, Tag.Orientation, Tag.CFARepeatPatternDim, 33422, Tag.ActiveArea}
_DEVELOPING_TAGS |= {*range(Tag.DNGVersion, Tag.BaselineExposure), 50778, 50779}


def holds_jpeg_xl(file: IO[bytes]) -> bool:
    return any(directory.get(Tag.Compression) == JPEG_XL for directory in ifd.directories(file))


def preview(file: IO[bytes], least_side: int, admit: Callable[[int, int], None]) -> Image.Image | None:
    """The largest one, if that is at least `least_side` long."""
    pages = _pages(file)
    previews = [page for page in pages if page.subfiletype == PREVIEW and page.photometric in tiff.MODES]
    page = max(previews, key=lambda page: page.size, default=None)
    if page is None or max(page.imagewidth, page.imagelength) < least_side:
        return None
    admit(page.imagewidth * page.imagelength, page.nbytes)
    image = tiff.decoded(page)
    image.getexif()[Tag.Orientation] = int(pages[0].tags.valueof("Orientation", 1))
    return image


def uncompressed(file: IO[bytes], admit: Callable[[int, int], None]) -> IO[bytes]:
    """The sensor's data, as a DNG that LibRaw can develop."""
    import tifffile

    pages = _pages(file)
    sensor = max(pages, key=lambda page: page.size)
    if any(sensor.tags.valueof(tag, 1) != 1 for tag in (_ROW_INTERLEAVE, _COLUMN_INTERLEAVE)):
        raise ValueError("a DNG with no preview, whose JPEG XL data is interleaved; save it with a preview")
    admit(sensor.imagewidth * sensor.imagelength, sensor.nbytes)
    tags = {tag.code: tag.astuple() for tag in (*pages[0].tags, *sensor.tags) if tag.code in _DEVELOPING_TAGS}
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        sensor.asarray(maxworkers=1),
        photometric=sensor.photometric,
        byteorder=sensor.parent.byteorder,
        extratags=list(tags.values()),
        metadata=None,
    )
    buffer.seek(0)
    return buffer


def _pages(file: IO[bytes]) -> list[Any]:
    import tifffile

    file.seek(0)
    first = tifffile.TiffFile(file, name="picture.dng").pages.first
    return [first, *(first.pages or ())]

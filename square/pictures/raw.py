"""Camera RAW files, through the preview that the camera put inside."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from square.pictures import tiff

EXTENSIONS = frozenset("3fr arw cr2 cr3 crw dng erf iiq nef nrw orf pef raf rw2 rwl sr2 srw".split())  # noqa: SIM905
_SIGNATURES = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM", b"II\x1a\0\0\0HEAP")
# LibRaw's flips, as EXIF orientations.
_ORIENTATIONS = {3: 3, 5: 8, 6: 6}
# A smaller preview is only an icon, and the sensor's data is developed in its place.
LEAST_PREVIEW = 256


def preview(
    file: IO[bytes], decode: Callable[[IO[bytes]], Image.Image], admit: Callable[[int, int], None]
) -> Image.Image | None:
    """None if the file is not RAW. `decode` reads a JPEG."""
    with _opened(file) as photo:
        if photo is None:
            return None
        pixels = photo.sizes.width * photo.sizes.height
        admit(pixels, 2 * pixels)
        thumb, flip = _thumb(photo), photo.sizes.flip
        if isinstance(thumb, bytes) and max(_open_jpeg(thumb).size) >= LEAST_PREVIEW:
            image = decode(io.BytesIO(thumb))
        elif isinstance(thumb, np.ndarray) and max(thumb.shape) >= LEAST_PREVIEW:
            image = Image.fromarray(thumb.squeeze())
        else:
            return Image.fromarray(photo.postprocess(half_size=True, use_camera_wb=True).squeeze())
        image.getexif().setdefault(ExifTags.Base.Orientation, _ORIENTATIONS.get(flip, 1))
        return image


def header(file: IO[bytes]) -> tuple[tuple[int, int], Image.Exif] | None:
    """The sensor's size, and the EXIF block. None if the file is not RAW."""
    with suppress(ValueError), _opened(file) as photo:
        if photo is not None:
            file.seek(0)
            exif, size = Image.Exif(), (photo.sizes.width, photo.sizes.height)
            orientation = _ORIENTATIONS.get(photo.sizes.flip, 1)
            if file.read(4) in tiff.SIGNATURES:
                exif = tiff.header(file)[1]
            elif isinstance(thumb := _thumb(photo), bytes):
                exif = _open_jpeg(thumb).getexif()
            exif[ExifTags.Base.Orientation] = orientation
            return size, exif
    return None


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    """The file as rawpy opens it, or None if it is not RAW."""
    file.seek(0)
    head = file.read(16)
    has_raw_signature = head.startswith(_SIGNATURES) or head[4:12] == b"ftypcrx " or head[8:11] == b"CR\2"
    if not (has_raw_signature or (head.startswith(tiff.SIGNATURES) and _is_from_a_camera(file))):
        yield None
        return
    import rawpy

    file.seek(0)
    try:
        photo = rawpy.imread(file)  # type: ignore[arg-type]
    except rawpy.LibRawError as error:
        if has_raw_signature:
            raise ValueError(f"a camera RAW file that LibRaw cannot read ({type(error).__name__})") from None
        yield None
        return
    with photo:
        yield photo


def _is_from_a_camera(file: IO[bytes]) -> bool:
    """Most RAW files are TIFFs, whose first picture is only an icon or the bare sensor data."""
    with suppress(Exception):  # A damaged one is left to the TIFF decoders, which say why.
        tags = tiff.header(file)[1]
        is_sensor_data = tags.get(ExifTags.Base.PhotometricInterpretation) in (32803, 34892)
        has_camera_tags = ExifTags.Base.Make in tags and ExifTags.Base.SubIFDs in tags
        return is_sensor_data or has_camera_tags or ExifTags.Base.DNGVersion in tags
    return False


def _thumb(photo: Any) -> Any:
    """A JPEG's bytes, an array of pixels, or None."""
    import rawpy

    try:
        return photo.extract_thumb().data
    except rawpy.LibRawError:
        return None


def _open_jpeg(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["JPEG"])

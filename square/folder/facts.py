"""What a photo says of itself: when and with what it was taken, its rating, and its size."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from square.pictures import raw, tiff
from square.pictures.decoding import FORMATS, configure_pillow

DTYPE = np.dtype([("taken", "M8[s]"), ("camera", "S48"), ("rating", "i1"), ("width", "i4"), ("height", "i4")])
COLUMNS = ("taken", "camera", "rating", "width", "height", "folder")
# A width of UNREAD is still to be read, and one of 0 could not be.
UNREAD, UNRATED = -1, -9
_XMP_RATING = rb"""xmp:Rating(?:>|=["'])\s*(-?\d)"""
_XMP_DATE = rb"""(?:exif:DateTimeOriginal|photoshop:DateCreated)(?:>|=["'])([^<"']+)"""

Facts = NDArray[np.void]


def unread(count: int) -> Facts:
    return np.full(count, np.array((np.datetime64("NaT"), b"", UNRATED, UNREAD, 0), DTYPE))


def as_dict(facts: np.void) -> dict[str, Any]:
    """Without what the photo does not say."""
    values = {
        "taken": None if np.isnat(facts["taken"]) else str(facts["taken"]),
        "camera": facts["camera"].decode(errors="ignore") or None,
        "rating": None if facts["rating"] == UNRATED else int(facts["rating"]),
        **{side: int(facts[side]) if facts["width"] > 0 else None for side in ("width", "height")},
    }
    return {name: value for name, value in values.items() if value is not None}


def read_facts(path: Path) -> tuple[np.datetime64, bytes, int, int, int]:
    """From its header alone. What is damaged or missing is left blank."""
    taken, camera, rating, size = _date(None), "", UNRATED, (0, 0)
    with suppress(Exception):  # Decoders raise nearly every built-in type on damaged files.
        size, exif, xmp = _header(path)
        if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            size = size[::-1]
        stars = next(map(int, re.findall(_XMP_RATING, xmp)), exif.get(ExifTags.Base.Rating))
        rating = stars if isinstance(stars, int) and -1 <= stars <= 5 else UNRATED
        make, model = (
            str(exif.get(tag, "")).strip("\0 ") for tag in (ExifTags.Base.Make, ExifTags.Base.Model)
        )
        # "NIKON CORPORATION" makes the "NIKON D750", and "Apple" the "iPhone 15".
        camera = model if make.lower().partition(" ")[0] in model.lower() else f"{make} {model}".strip()
        details = exif.get_ifd(ExifTags.IFD.Exif)
        dates = [details.get(ExifTags.Base.DateTimeOriginal), *map(bytes.decode, re.findall(_XMP_DATE, xmp))]
        dates += [details.get(ExifTags.Base.DateTimeDigitized), exif.get(ExifTags.Base.DateTime)]
        taken = next((date for date in map(_date, dates) if not np.isnat(date)), taken)
    return taken, camera.encode(errors="replace"), rating, *size


def _header(path: Path) -> tuple[tuple[int, int], Image.Exif, bytes]:
    configure_pillow()
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise OSError
    with path.open("rb") as file:
        if found := raw.header(file):
            return *found, b""
        try:
            image = Image.open(file, formats=FORMATS)
        except OSError:
            return *tiff.header(file), b""
        exif, xmp = Image.Exif(), image.info.get("xmp") or b""
        with suppress(Exception):
            # PNG's own method would decode the whole picture in search of a late EXIF block.
            exif = Image.Image.getexif(image)
            exif.get_ifd(ExifTags.IFD.Exif)
        # Pillow gives a TIFF's size upright already.
        if image.format == "TIFF":
            exif.pop(ExifTags.Base.Orientation, None)
        return image.size, exif, xmp if isinstance(xmp, bytes) else xmp.encode()


def _date(text: object) -> np.datetime64:
    """The camera's own clock, with no time zone. One that was never set writes zeros."""
    found = re.match(r"(\d{4})[:/-](\d\d)[:/-](\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?", str(text))
    with suppress(ValueError):
        if found:
            return np.datetime64(f"{found[1]}-{found[2]}-{found[3]}T{found[4] or '00:00'}", "s")
    return np.datetime64("NaT")

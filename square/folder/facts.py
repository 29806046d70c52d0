"""Reads a photo's or a video's own facts from its header: its date, camera, rating and size."""

import re
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from square.item import is_video
from square.pictures import raw, tiff
from square.pictures.decoding import FORMATS, configure_pillow
from square.pictures.video import Video

DTYPE = np.dtype([("taken", "M8[s]"), ("camera", "S48"), ("rating", "i1"), ("width", "i4"), ("height", "i4")])
COLUMNS = ("taken", "camera", "rating", "width", "height", "duration", "folder")
# The width is UNREAD until the header has been read, and 0 if it could not be read.
UNREAD, UNRATED = -1, -9
_XMP_RATING = rb"""xmp:Rating(?:>|=["'])\s*(-?\d)"""
_XMP_DATE = rb"""(?:exif:DateTimeOriginal|photoshop:DateCreated)(?:>|=["'])([^<"']+)"""

Facts = NDArray[np.void]


def unread(count: int) -> Facts:
    return np.full(count, np.array((np.datetime64("NaT"), b"", UNRATED, UNREAD, 0), DTYPE))


def with_durations(facts: Facts, durations: NDArray[np.float64]) -> Facts:
    """Only a folder with videos has this further field. It is NaN for a photo."""
    extended = np.empty(len(facts), [*DTYPE.descr, ("duration", "f8")])
    extended[list(DTYPE.names or ())], extended["duration"] = facts, durations
    return extended


def durations_of(facts: Any) -> NDArray[np.float64]:
    return facts["duration"] if "duration" in facts.dtype.names else np.full(facts.shape, np.nan)


def as_dict(facts: np.void) -> dict[str, Any]:
    """The facts that the photo has, as plain values."""
    values: dict[str, Any] = {}
    if not np.isnat(facts["taken"]):
        values["taken"] = str(facts["taken"])
    if camera := facts["camera"].decode(errors="ignore"):
        values["camera"] = camera
    if facts["rating"] != UNRATED:
        values["rating"] = int(facts["rating"])
    if facts["width"] > 0:
        values.update(width=int(facts["width"]), height=int(facts["height"]))
    if not np.isnan(duration := durations_of(facts)):
        values["duration"] = float(duration)
    return values


def read_facts(path: Path) -> tuple[np.datetime64, bytes, int, int, int]:
    """One row of `DTYPE`. What is damaged or missing is left blank."""
    taken, camera, rating, size = _date(None), "", UNRATED, (0, 0)
    with suppress(Exception):  # Decoders raise nearly every built-in type on damaged files.
        size, exif, xmp = _video_header(path) if is_video(path) else _header(path)
        if exif.get(Tag.Orientation) in (5, 6, 7, 8):  # It is stored on its side.
            size = size[::-1]
        stars = next(map(int, re.findall(_XMP_RATING, xmp)), exif.get(Tag.Rating))
        rating = stars if isinstance(stars, int) and -1 <= stars <= 5 else UNRATED
        make, model = (str(exif.get(tag, "")).strip("\0 ") for tag in (Tag.Make, Tag.Model))
        # The model may hold the maker's name already, as "NIKON D750" does and "iPhone 15" does not.
        camera = model if make.lower().partition(" ")[0] in model.lower() else f"{make} {model}".strip()
        details = exif.get_ifd(IFD.Exif)
        dates = [details.get(Tag.DateTimeOriginal), *map(bytes.decode, re.findall(_XMP_DATE, xmp))]
        dates += [details.get(Tag.DateTimeDigitized), exif.get(Tag.DateTime)]
        taken = next((date for date in map(_date, dates) if not np.isnat(date)), taken)
    return taken, camera.encode(errors="replace"), rating, *size


def _header(path: Path) -> tuple[tuple[int, int], Image.Exif, bytes]:
    """The picture's size, EXIF and XMP."""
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
            exif.get_ifd(IFD.Exif)
        # Pillow gives a TIFF's size upright already.
        if image.format == "TIFF":
            exif.pop(Tag.Orientation, None)
        return image.size, exif, xmp if isinstance(xmp, bytes) else xmp.encode()


def _video_header(path: Path) -> tuple[tuple[int, int], Image.Exif, bytes]:
    """Like `_header`. The video's tags are given as those of EXIF."""
    with closing(Video(path)) as video:
        tags, exif = video.tags, Image.Exif()
        # A phone's own tag is in local time, as photos' dates are. The usual one is in UTC.
        dates = (tags.get(name) for name in ("com.apple.quicktime.creationdate", "creation_time", "date"))
        exif[Tag.DateTime] = next(filter(None, dates), "")
        exif[Tag.Make] = tags.get("com.apple.quicktime.make", "")
        exif[Tag.Model] = tags.get("com.apple.quicktime.model", "")
        return video.picture(0).size, exif, b""


def _date(text: object) -> np.datetime64:
    """Parses a date without its time zone. The zeros of a clock that was never set give NaT."""
    found = re.match(r"(\d{4})[:/-](\d\d)[:/-](\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?", str(text))
    with suppress(ValueError):
        if found:
            return np.datetime64(f"{found[1]}-{found[2]}-{found[3]}T{found[4] or '00:00'}", "s")
    return np.datetime64("NaT")

"""A photo's facts as they were when there were five, and the readers of headers that went with them."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from square.facts import table
from square.facts.reader import read_photo
from square.facts.table import UNRATED, UNREAD, Facts
from square.pictures import raw, tiff

__all__ = ["UNRATED", "UNREAD", "Facts"]

_FIELDS = ("taken", "camera", "rating", "width", "height")
DTYPE = np.dtype([(name, table.DTYPE[name]) for name in _FIELDS])
COLUMNS = (*_FIELDS, "folder")


def unread(count: int) -> Facts:
    return table.unread(count)[list(_FIELDS)].astype(DTYPE)


def with_durations(facts: Facts, durations: NDArray[np.float64]) -> Facts:
    extended = np.empty(len(facts), [*DTYPE.descr, ("duration", "f8")])
    extended[list(_FIELDS)], extended["duration"] = facts[list(_FIELDS)], durations
    return extended


def durations_of(facts: Any) -> NDArray[np.float64]:
    return facts["duration"] if "duration" in facts.dtype.names else np.full(facts.shape, np.nan)


def as_dict(facts: np.void) -> dict[str, Any]:
    return table.as_dict(table.completed(np.array([facts]))[0])


def read_facts(path: Path) -> tuple[Any, ...]:
    row = table.as_row(read_photo(path))
    return row["taken"], bytes(row["camera"]), int(row["rating"]), int(row["width"]), int(row["height"])


def tiff_header(file: IO[bytes]) -> tuple[tuple[int, int], Image.Exif]:
    file.seek(0)
    tags = Image.Exif()
    tags.load_from_fp(file)
    tags.get_ifd(IFD.Exif)  # It is read on demand, so it must be while the file is open.
    return (tags.get(Tag.ImageWidth, 0), tags.get(Tag.ImageLength, 0)), tags


def raw_header(file: IO[bytes]) -> tuple[tuple[int, int], Image.Exif] | None:
    import rawpy

    if not (raw.is_raw(file) and raw.upright_size(file)):
        return None
    file.seek(0)
    with rawpy.imread(file) as photo:  # type: ignore[arg-type]
        size, flip = (photo.sizes.width, photo.sizes.height), photo.sizes.flip
    file.seek(0)
    if file.read(4) in tiff.SIGNATURES:
        exif = tiff_header(file)[1]
    else:
        preview = raw.preview(file, Image.open, lambda pixels, cost: None)
        exif = preview.getexif() if preview else Image.Exif()
    exif[Tag.Orientation] = raw.ORIENTATIONS.get(flip, 1)
    return size, exif

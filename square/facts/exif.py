"""The tags of an EXIF block, or of a whole TIFF or RAW file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from square.facts.dates import parse_date
from square.facts.source import Place, Source, as_place, as_rating, camera_name, degrees
from square.pictures import ifd


@dataclass(frozen=True)
class Exif:
    """Writers disagree on the directory that a tag belongs in, so each is looked for in all of them."""

    directories: Sequence[ifd.Directory]
    gps: ifd.Directory | None = None

    @classmethod
    def read(cls, file: IO[bytes]) -> "Exif":
        directories = list(ifd.directories(file))
        gps_offset = cls(directories).value(IFD.GPSInfo)
        return cls(directories, ifd.directory_at(file, gps_offset) if isinstance(gps_offset, int) else None)

    def value(self, tag: int) -> object:
        return next((directory[tag] for directory in self.directories if tag in directory), None)

    def data(self, tag: int) -> bytes:
        """The bytes of a tag, whichever type its writer has declared for them."""
        holders = (directory for directory in self.directories if tag in directory)
        return next((ifd.raw_bytes(directory, tag) for directory in holders), b"")

    def text(self, tag: int) -> str:
        """Some cameras leave stray bytes after the zero that ends it."""
        return self.data(tag).partition(b"\0")[0].decode(errors="replace").strip()


def read_exif(tags: Exif) -> Source:
    windows_keywords = tags.data(Tag.XPKeywords).decode("utf-16-le", "replace").partition("\0")[0]
    return Source(
        taken=parse_date(tags.text(Tag.DateTimeOriginal), "EXIF"),
        digitised=parse_date(tags.text(Tag.DateTimeDigitized), "EXIF (digitised)"),
        edited=parse_date(tags.text(Tag.DateTime), "EXIF (last edit)"),
        camera=camera_name(tags.text(Tag.Make), tags.text(Tag.Model)),
        rating=as_rating(tags.value(Tag.Rating)),
        keywords=[windows_keywords],
        place=_place(tags.gps) if tags.gps else None,
    )


def _place(gps: ifd.Directory) -> Place | None:
    def coordinate(tag: int, hemisphere_tag: int) -> float:
        parts = [float(part) for part in ifd.values(gps, tag) if not isinstance(part, str | bytes)]
        # Seconds that are not used may be written as 0/0.
        known = parts[:1] + [0 if math.isnan(part) else part for part in parts[1:]]
        return degrees(known, Exif([gps]).text(hemisphere_tag)) if known else math.nan

    return as_place(
        coordinate(GPS.GPSLatitude, GPS.GPSLatitudeRef), coordinate(GPS.GPSLongitude, GPS.GPSLongitudeRef)
    )

"""Reads a photo's facts from all its sources, and decides which to believe."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from square.errors import first_line
from square.facts.dates import Date, Precision, date_in_name
from square.facts.exif import read_exif
from square.facts.formats import read_header
from square.facts.header import MAX_BYTES, Header
from square.facts.iptc import read_iptc
from square.facts.source import Place, Source
from square.facts.takeout import read_takeout
from square.facts.xmp import read_xmp
from square.system.progress import log

Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Photo:
    taken: Date | None
    camera: str
    rating: int | None
    keywords: Sequence[str]
    place: Place | None
    # Upright, and zero where it cannot be read.
    size: tuple[int, int]


def read_photo(path: Path, sidecars: Sequence[Path] = ()) -> Photo:
    """The facts of a photo or a video. What is damaged or missing is left blank."""
    header = read_header(path)
    inside = list(_sources_in(header))
    beside = [_read_sidecar(sidecar, path.name) for sidecar in sidecars]
    sources = [*inside, *beside]
    # Editors write stars and keywords to a sidecar or to XMP, and leave the camera's EXIF as it was. So for
    # these two, the later sources come first.
    ratings = [source.rating for source in (*beside, *reversed(inside)) if source.rating is not None]
    tagged_sidecars = [source for source in beside if source.keywords is not None]
    return Photo(
        taken=_choose_date(sources, date_in_name(path.name)),
        camera=_first(source.camera for source in sources) or "",
        rating=ratings[0] if ratings else None,
        keywords=_keywords(tagged_sidecars or inside),
        place=_first(source.place for source in sources),
        size=header.size,
    )


def _choose_date(sources: Sequence[Source], named: Date | None) -> Date | None:
    """The photo's own date, however vague, wins over that of its scan. That of an edit is the last resort."""
    taken = [source.taken for source in sources if source.taken]
    digitised = _first(source.digitised for source in sources)
    if taken:
        return _typed_for_a_scan(taken, digitised) or taken[0]
    # A name may also tell when the file was exported or sent. The spare day is for time zones.
    if named and (not digitised or named.moment + timedelta(days=1) < digitised.moment):
        return named
    return digitised or _first(source.edited for source in sources)


def _typed_for_a_scan(taken: Sequence[Date], digitised: Date | None) -> Date | None:
    """A scanner, like a camera, says that a picture was taken when it was digitised.

    If another source then gives an earlier year, and no time of day, a person has typed the true date.
    """
    if not digitised or taken[0].moment != digitised.moment:
        return None
    without_time = (date for date in taken if date.precision != Precision.TIME)
    return _first(date for date in without_time if date.moment.year < digitised.moment.year)


def _sources_in(header: Header) -> Iterator[Source]:
    """EXIF, XMP, IPTC, and then the tags that only this kind of file has."""
    yield from map(read_exif, header.exif)
    for packet in filter(None, header.xmp):
        with suppress(ValueError):
            yield read_xmp(packet)
    yield from map(read_iptc, filter(None, header.iptc))
    yield header.own


def _read_sidecar(path: Path, picture: str) -> Source:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        data = path.read_bytes()
        return (
            read_xmp(data, is_sidecar=True) if path.suffix.lower() == ".xmp" else read_takeout(data, picture)
        )
    except (OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        log.warning(f"The sidecar {path} is left out: {first_line(error)}.")
        return Source()


def _keywords(sources: Iterable[Source]) -> list[str]:
    """Each once. A semicolon parts keywords in any source, as it does in Windows' own tag."""
    given = (keyword for source in sources for keyword in source.keywords or ())
    text = unicodedata.normalize("NFC", ";".join(given))
    keywords = (" ".join(keyword.split()) for keyword in text.replace("\0", "").split(";"))
    return list(dict.fromkeys(filter(None, keywords)))


def _first(facts: Iterable[Fact | None]) -> Fact | None:
    return next(filter(None, facts), None)

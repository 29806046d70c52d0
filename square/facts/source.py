"""What one source, such as an EXIF block or a sidecar, says of a photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from square.facts.dates import Date

REJECTED, MOST_STARS = -1, 5


class Place(NamedTuple):
    """In degrees. South and west are negative."""

    latitude: float
    longitude: float


@dataclass(frozen=True)
class Source:
    taken: Date | None = None
    # When it became a file. For a scan, that is long after it was taken.
    digitised: Date | None = None
    edited: Date | None = None
    camera: str = ""
    rating: int | None = None
    # An empty list says that they have all been removed.
    keywords: Sequence[str] | None = None
    place: Place | None = None


def camera_name(make: str, model: str) -> str:
    """The model may hold the maker's name already, as "NIKON D750" does and "iPhone 15" does not."""
    maker, brand = (name.lower().partition(" ")[0] for name in (make, model))
    names_maker = maker in model.lower() or brand in make.lower().split()
    return model if names_maker else f"{make} {model}".strip()


def as_rating(stars: object) -> int | None:
    try:
        rating = int(float(str(stars)))
    except (ValueError, OverflowError):
        return None
    return rating if REJECTED <= rating <= MOST_STARS else None


def as_place(latitude: float, longitude: float) -> Place | None:
    """A device that does not know where it is writes two zeros."""
    is_on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return Place(latitude, longitude) if is_on_earth and (latitude or longitude) else None


def degrees(parts: Sequence[float], hemisphere: str) -> float:
    """`parts` are the degrees, and perhaps the minutes and the seconds."""
    total = sum(part / 60**place for place, part in enumerate(parts))
    return -abs(total) if hemisphere.upper().startswith(("S", "W")) else total

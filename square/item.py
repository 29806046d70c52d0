"""An item is a file and a view of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Left, top, right and bottom.
Box = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class View:
    """The part of a file that counts, and how it is framed."""

    # A benchmark's own crop, in pixels.
    crop: Box | None = None
    # Whether the picture is padded to a square with black, so that an encoder cuts nothing off.
    pad: bool = False
    # Whether the pixels are taken as they are stored, with no EXIF rotation.
    raw: bool = False
    # The part that a user pointed at, in fractions of the upright picture.
    box: Box | None = None

    @property
    def identity(self) -> list[Any]:
        """What stored hashes hold of a view. They name a box only where there is one."""
        if self.box:
            return [self.crop, self.pad, self.box]
        return [self.crop, self.pad]


WHOLE = View()


@dataclass(frozen=True, slots=True)
class Item:
    # Its name in a collection. Only that collection knows which file and view the name stands for.
    id: str
    path: Path
    view: View = WHOLE

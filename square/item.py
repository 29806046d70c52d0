"""An item is a file and a view of it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

# Left, top, right and bottom.
Box = tuple[float, float, float, float]

VIDEO_EXTENSIONS = frozenset({"mp4", "m4v", "mov", "mkv", "webm", "avi", "mts", "m2ts"})


@dataclass(frozen=True, slots=True)
class View:
    """The part of a file that counts, and how it is framed."""

    # A benchmark's own crop, in pixels.
    crop: Box | None = None
    # Whether the picture is padded to a square with black, so that an encoder cuts nothing off.
    pad: bool = False
    # Whether the pixels are taken as they are stored, with no EXIF rotation.
    raw: bool = False
    # A region, or the part that a user pointed at, in fractions of the upright picture.
    box: Box | None = None
    # The second at which a video shows this frame. Without it, a video stands for its first frame.
    time: float | None = None

    @property
    def identity(self) -> list[Any]:
        """What stored hashes hold of a view. They name a box and a time only where there is one."""
        if self.time is not None:
            return [self.crop, self.pad, self.box, self.time]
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

    def with_view(self, **changes: Any) -> "Item":
        """The same file, with these fields of its view changed."""
        return Item(self.id, self.path, replace(self.view, **changes))


def is_video(file: Path | str) -> bool:
    return str(file).rpartition(".")[2].lower() in VIDEO_EXTENSIONS


def part_id(file_id: str, box: Box | None = None, time: float | None = None) -> str:
    """The id of a region or a frame, such as `clip.mp4#t=12&box=0.1,0.2,0.3,0.8`."""
    fields = []
    if time is not None:
        fields.append(f"t={time:.15g}")
    if box:
        fields.append(f"box={box_text(box)}")
    return f"{file_id}#{'&'.join(fields)}" if fields else file_id


def split_id(name: str) -> tuple[str, str | None, str | None]:
    """The file's id, the box and the time that `part_id` joined. The last two are still text."""
    found = re.fullmatch(r"(.+)#(?:t=([\d.:]+)&?)?(?:box=([\d.,]+))?", name, re.DOTALL)
    return (found[1], found[3], found[2]) if found else (name, None, None)


def box_text(box: Box) -> str:
    """As --box takes it."""
    return ",".join(f"{side:g}" for side in box)


def clock_time(seconds: float) -> str:
    """Such as 1:02:03, or 2:03 in the first hour."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"

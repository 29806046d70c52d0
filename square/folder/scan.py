"""Lists the image files in a folder."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from square.errors import SquareError
from square.folder.excluding import Exclusions, holds_no_photos
from square.item import VIDEO_EXTENSIONS
from square.pictures import raw
from square.system.cache import MARKER

EXTENSIONS = frozenset(
    "jpg jpeg jpe jfif mpo png apng webp gif tif tiff bmp avif heic heif hif ppm pgm pbm jp2".split()  # noqa: SIM905
)


@dataclass
class Scan:
    """Parallel lists, in directory order. Names are relative to the folder, with forward slashes."""

    names: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    mtimes: list[int] = field(default_factory=list)
    # Files of other kinds, counted by extension.
    ignored: Counter[str] = field(default_factory=Counter)
    # Subfolders and links that could not be read, with the reason.
    unreadable: dict[str, str] = field(default_factory=dict)
    # Patterns that left nothing out.
    unmatched: list[str] = field(default_factory=list)


def scan(folder: Path, exclude: Sequence[str] = (), videos: bool = False) -> Scan:
    """Walks the folder and its subfolders. `exclude` holds the patterns of `Exclusions`."""
    excluded, wanted = Exclusions(exclude), EXTENSIONS | VIDEO_EXTENSIONS if videos else EXTENSIONS
    found = Scan()
    seen: set[object] = set()
    pending = deque([""])
    while pending:
        prefix = pending.popleft()
        try:
            if (identity := _identity(folder / prefix)) in seen:
                continue
            seen.add(identity)
            with os.scandir(folder / prefix) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if not prefix:
                raise SquareError(f"cannot read the folder {folder}: {error.strerror}") from None
            found.unreadable[prefix[:-1]] = str(error.strerror)
            continue
        if prefix and MARKER in entries:  # It is square's own cache.
            continue
        jpeg_stems = cache(partial(photo_stems, entries))
        for name, entry in entries.items():
            if name[0] == ".":
                continue
            try:
                if excluded and excluded.match(prefix + name):
                    # No link may lead into it under another name.
                    if entry.is_dir(follow_symlinks=False):
                        seen.add(_identity(Path(entry.path)))
                elif not entry.is_dir():
                    _add_file(found, prefix + name, entry, wanted, jpeg_stems)
                elif not holds_no_photos(Path(entry.path).absolute()):
                    # Links go last, so that a folder that is reachable both ways keeps its real name.
                    pending.insert(len(pending) if entry.is_symlink() else 0, f"{prefix}{name}/")
            except OSError as error:
                found.unreadable[prefix + name] = str(error.strerror)
    found.unmatched = excluded.unmatched
    return found


def _add_file(
    found: Scan, path: str, entry: os.DirEntry[str], wanted: Set[str], jpeg_stems: Callable[[], set[str]]
) -> None:
    name = entry.name.lower()
    stem, dot, extension = name.rpartition(".")
    is_raw = extension in raw.EXTENSIONS
    # A RAW file and the JPEG of the same name are one photo, which the JPEG stands for.
    if dot and (extension in wanted or (is_raw and jpeg_stems().isdisjoint((stem, name)))):
        status = entry.stat()
        found.names.append(path)
        found.sizes.append(status.st_size)
        found.mtimes.append(status.st_mtime_ns)
        return
    if entry.is_symlink():
        entry.stat()  # This reports a dangling link, which may lead to a drive that is away.
    if not dot:
        found.ignored["no extension"] += 1
    else:
        found.ignored[f".{extension} beside a JPEG" if is_raw else f".{extension}"] += 1


def photo_stems(names: Iterable[str]) -> set[str]:
    """The JPEG and HEIC files' names in lower case, without their extensions."""
    parts = (name.lower().rpartition(".") for name in names)
    return {stem for stem, _, extension in parts if extension in ("jpg", "jpeg", "heic", "heif", "hif")}


def _identity(folder: Path) -> object:
    status = os.stat(folder)
    # Some Windows drives give every folder the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)

"""Lists the image files in a folder."""

import os
from collections import Counter, deque
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

from square.errors import SquareError
from square.facts import sidecars
from square.folder.excluding import Exclusions, holds_no_photos
from square.item import VIDEO_EXTENSIONS
from square.pictures import raw
from square.system.cache import MARKER

EXTENSIONS = frozenset(
    "jpg jpeg jpe jfif mpo png apng webp gif tif tiff bmp avif heic heif hif ppm pgm pbm jp2 jxl".split()  # noqa: SIM905
)
# What a camera saves beside a RAW file, and what such a JPEG may have been converted to.
DEVELOPED = frozenset({"jpg", "jpeg", "heic", "heif", "hif", "jxl"})

Entries = dict[str, os.DirEntry[str]]


@dataclass
class Scan:
    """Parallel lists, in directory order. Names are relative to the folder, with forward slashes."""

    names: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    mtimes: list[int] = field(default_factory=list)
    # Unlike the modification time, a program cannot put this back after a change.
    ctimes: list[int] = field(default_factory=list, kw_only=True)
    # By a picture's name, its sidecars' names, and a number that changes whenever one of them does.
    sidecars: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    sidecar_stamps: dict[str, int] = field(default_factory=dict, kw_only=True)
    # Files of other kinds, counted by extension.
    ignored: Counter[str] = field(default_factory=Counter)
    # Subfolders and links that could not be read, with the reason.
    unreadable: dict[str, str] = field(default_factory=dict)
    # Patterns that left nothing out.
    unmatched: list[str] = field(default_factory=list)


def scan(folder: Path, exclude: Sequence[str] = (), videos: bool = False) -> Scan:
    """Walks the folder and its subfolders. `exclude` holds the patterns of `Exclusions`."""
    wanted = EXTENSIONS | raw.EXTENSIONS | (VIDEO_EXTENSIONS if videos else set())
    found, excluded = Scan(), Exclusions(exclude)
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
        files, left_out = {}, []
        for name, entry in entries.items():
            if name[0] == ".":
                continue
            try:
                if excluded and excluded.match(prefix + name):
                    left_out.append(name)
                    # No link may lead into it under another name.
                    if entry.is_dir(follow_symlinks=False):
                        seen.add(_identity(Path(entry.path)))
                elif not entry.is_dir():
                    files[name] = entry
                elif not holds_no_photos(Path(entry.path).absolute()):
                    # Links go last, so that a folder that is reachable both ways keeps its real name.
                    pending.insert(len(pending) if entry.is_symlink() else 0, f"{prefix}{name}/")
            except OSError as error:
                found.unreadable[prefix + name] = str(error.strerror)
        # A pattern such as *.jpg is about a kind of file, and not about what a picture shows.
        private = [name for name in left_out if not excluded.match(f"{prefix}_.{name.rpartition('.')[2]}")]
        _add_files(found, prefix, files, wanted, photo_stems(private))
    found.unmatched = excluded.unmatched
    return found


def _add_files(found: Scan, prefix: str, files: Entries, wanted: Set[str], excluded_stems: Set[str]) -> None:
    """Adds the files of one folder. A RAW file may show the same as an excluded JPEG, so it stays out too."""
    first, others = len(found.names), {}
    for name, entry in files.items():
        stem, dot, extension = name.lower().rpartition(".")
        try:
            if not dot or extension not in wanted:
                if entry.is_symlink():
                    entry.stat()  # This reports a dangling link, which may lead to a drive that is away.
                others[name] = f".{extension}" if dot else "no extension"
            elif excluded_stems and extension in raw.EXTENSIONS and excluded_stems & {stem, name.lower()}:
                others[name] = f".{extension} beside an excluded JPEG"
            else:
                status = entry.stat()
                found.names.append(prefix + name)
                found.sizes.append(status.st_size)
                found.mtimes.append(status.st_mtime_ns)
                found.ctimes.append(status.st_ctime_ns)
        except OSError as error:
            found.unreadable[prefix + name] = str(error.strerror)
    has_sidecars = any(kind in sidecars.SUFFIXES for kind in others.values())
    used = _add_sidecars(found, prefix, files, found.names[first:]) if has_sidecars else set()
    found.ignored.update(kind for name, kind in others.items() if name not in used)


def _add_sidecars(found: Scan, prefix: str, files: Entries, pictures: Iterable[str]) -> set[str]:
    """Returns the names of those that belong to one of the pictures."""
    listed, used = sidecars.Sidecars(files), set()
    for picture in pictures:
        if names := listed.of(picture.removeprefix(prefix)):
            found.sidecars[picture] = [prefix + name for name in names]
            found.sidecar_stamps[picture] = hash(tuple(_stamp(files[name]) for name in names))
            used.update(names)
    return used


def _stamp(entry: os.DirEntry[str]) -> tuple[int, ...]:
    try:
        status = entry.stat()
    except OSError:  # Reading it will name the cause.
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def photo_stems(names: Iterable[str]) -> set[str]:
    return sidecars.stems_of(names, DEVELOPED)


def _identity(folder: Path) -> object:
    status = os.stat(folder)
    # Some Windows drives give every folder the number 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)

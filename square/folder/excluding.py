"""What a scan leaves out: the user's patterns, and what devices and applications keep for themselves."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

# Thumbnails and deleted files, kept by NAS devices, cameras and operating systems.
_JUNK = {
    *("@eadir", "@__thumb", "#recycle", "#snapshot", "@recycle", "thmbnl"),
    *("$recycle.bin", "system volume information", "__macosx"),
}
# The libraries of Photos, iPhoto and Aperture hold many previews beside each original.
_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary", "iphoto library")


def holds_no_photos(folder: Path) -> bool:
    """Whether the folder holds only the previews, thumbnails or deleted files of a device or program."""
    name, parent = folder.name.lower(), folder.parent.name.lower()
    # Lightroom's library has a folder for each account, and its originals are inside that.
    if parent.endswith(_LIBRARIES) or folder.parent.parent.suffix == ".lrlibrary":
        return name not in ("originals", "masters") and parent != "originals"
    if parent == "captureone" or parent.endswith(".cocatalog"):
        return name == "cache"
    return name in _JUNK or name.endswith(".lrdata")


def anchored(pattern: str, folder: Path) -> str:
    """Rewrites a path that leads into the folder as `/path/inside`, which still holds if the folder moves."""
    given = Path(os.path.expanduser(pattern))
    if not given.is_absolute() and (len(given.parts) < 2 or os.path.lexists(folder / given.parts[0])):
        # It is a bare name, or starts from the folder already.
        return pattern if given.parts[:1] == ("..",) else given.as_posix()
    for absolute in (os.path.abspath, os.path.realpath):
        path, root = Path(absolute(given)), Path(absolute(folder))
        # Typed from inside the folder, it is a path only if it exists. Otherwise it stays a pattern.
        from_inside = not given.is_absolute() and Path(absolute(".")).is_relative_to(root)
        if path != root and path.is_relative_to(root) and (not from_inside or os.path.lexists(given)):
            return f"/{path.relative_to(root).as_posix()}"
    return pattern


class Exclusions:
    """Globs or literal names. Each matches a name or a relative path; with a leading slash, only a path."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._each = {pattern: re.compile(_to_regex(pattern)) for pattern in patterns if pattern}
        self._any = re.compile("|".join(regex.pattern for regex in self._each.values()))
        self.unmatched = list(self._each)

    def __bool__(self) -> bool:
        return bool(self._each)

    def match(self, path: str) -> bool:
        path = unicodedata.normalize("NFC", path)
        forms = (path.rpartition("/")[2], path, f"/{path}")
        if not any(map(self._any.match, forms)):
            return False
        self.unmatched = [glob for glob in self.unmatched if not any(map(self._each[glob].match, forms))]
        return True


def _to_regex(pattern: str) -> str:
    # macOS stores accents apart from their letters, and keyboards type them together.
    pattern = unicodedata.normalize("NFC", pattern).removeprefix("./").rstrip("/")
    # `**/` also stands for no folder at all, and `/**` for the folder itself.
    pattern = pattern.removesuffix("/**")
    globs = {pattern, pattern.replace("/**/", "/")}
    globs |= {glob.removeprefix("**/") for glob in globs}
    # A bracket may also be part of a name.
    globs |= {glob.replace("[", "[[]") for glob in globs}
    return "|".join(map(fnmatch.translate, sorted(globs)))

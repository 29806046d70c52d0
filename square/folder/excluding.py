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
    name, parent = folder.name.lower(), folder.parent.name.lower()
    # Lightroom's library has a folder for each account, and its originals are inside that.
    if parent.endswith(_LIBRARIES) or folder.parent.parent.suffix == ".lrlibrary":
        return name not in ("originals", "masters") and parent != "originals"
    if parent == "captureone" or parent.endswith(".cocatalog"):
        return name == "cache"
    return name in _JUNK or name.endswith(".lrdata")


def anchored(pattern: str, folder: Path) -> str:
    """A path to somewhere in the folder, however it was typed, as `/inside`, which survives a move."""
    typed = Path(os.path.expanduser(pattern))
    if not typed.is_absolute() and (len(typed.parts) < 2 or os.path.lexists(folder / typed.parts[0])):
        return typed.as_posix() if typed.parts[:1] != ("..",) else pattern
    for real in (os.path.abspath, os.path.realpath):
        path, root = Path(real(typed)), Path(real(folder))
        # A relative pattern that is typed from inside the folder already means a place in it.
        from_inside = not typed.is_absolute() and Path(real(".")).is_relative_to(root)
        if path != root and path.is_relative_to(root) and (not from_inside or os.path.lexists(typed)):
            return f"/{path.relative_to(root).as_posix()}"
    return pattern


class Exclusions:
    """A pattern is a glob or a literal. It matches a name or a relative path; after a slash, only a path."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._each = {pattern: re.compile(_expression(pattern)) for pattern in patterns if pattern}
        self._any = re.compile("|".join(one.pattern for one in self._each.values()))
        self.unmatched = list(self._each)

    def __bool__(self) -> bool:
        return bool(self._each)

    def match(self, path: str) -> bool:
        path = unicodedata.normalize("NFC", path)
        forms = (path.rpartition("/")[2], path, f"/{path}")
        if not any(map(self._any.match, forms)):
            return False
        self.unmatched = [one for one in self.unmatched if not any(map(self._each[one].match, forms))]
        return True


def _expression(pattern: str) -> str:
    # macOS stores accents apart from their letters, and keyboards type them together.
    pattern = unicodedata.normalize("NFC", pattern).removeprefix("./").rstrip("/")
    # `**/` also stands for no folder at all, and `/**` for the folder itself.
    pattern = pattern.removesuffix("/**")
    globs = {pattern, pattern.replace("/**/", "/")}
    globs |= {glob.removeprefix("**/") for glob in globs}
    globs |= {glob.replace("[", "[[]") for glob in globs}
    return "|".join(map(fnmatch.translate, sorted(globs)))

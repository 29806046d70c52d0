"""Tells by their names which XMP and JSON files belong to which picture."""

import os
import re
from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from square.pictures import raw

SUFFIXES = (".xmp", ".json")
# Google Takeout cuts a JSON file's name at this length. It adds a number, and ".json", after that.
_TAKEOUT_LENGTH = 46
_TAKEOUT_ENDING = "supplemental-metadata"
_NUMBER = re.compile(r"\(\d+\)$")
# An edited copy has no JSON file of its own. It is marked in the language of the account.
_EDITED = re.compile(
    r"-(edited|bearbeitet|modifi(é|e\u0301)|editado|ha editado|modificato|bewerkt|edytowane|編集済み)$"
)


class Sidecars:
    """The sidecars among the names in one folder. Letter case does not count."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        # By the name without its last extension, and by `_takeout_key`.
        self._xmp: dict[str, str] = {}
        self._json: dict[tuple[str, str], str] = {}
        self._starts: set[str] = set()
        for name in sorted(name for name in names if name.lower().endswith(SUFFIXES)):
            stem, _, extension = name.lower().rpartition(".")
            self._starts.add(_start(stem))
            if extension == "xmp":
                self._xmp[stem] = name
            else:
                self._json[_takeout_key(stem)] = name

    def of(self, picture: str) -> list[str]:
        """The names of its sidecars, with XMP first."""
        name = picture.lower()
        if _start(name) not in self._starts:  # This only saves time.
            return []
        stem, _, extension = name.rpartition(".")
        found = [self._xmp.get(name)]
        # Adobe leaves the picture's extension out, and means the RAW file if there is one.
        if stem in self._xmp and (extension in raw.EXTENSIONS or stem not in self._raw_stems):
            found.append(self._xmp[stem])
        if self._json:
            found.append(self._takeout_file(stem, extension))
        return list(filter(None, found))

    @cached_property
    def _raw_stems(self) -> set[str]:
        return stems_of(self._names, raw.EXTENSIONS)

    def _takeout_file(self, stem: str, extension: str) -> str | None:
        """Of two photos called a.jpg, the second is a(1).jpg, and its JSON file is a.jpg(1).json."""
        as_named, as_uploaded = (stem, ""), _as_uploaded(stem)
        for base, number in (as_named, as_uploaded):
            title = f"{base}.{extension}"
            # The cut may fall just after the dot, which `_takeout_key` leaves out.
            cut_title = title[:_TAKEOUT_LENGTH].removesuffix(".")
            for candidate in (title, cut_title, base):
                if found := self._json.get((candidate, number)):
                    return found
        return None


def stems_of(names: Iterable[str], extensions: Container[str]) -> set[str]:
    """The names that have one of these extensions, in lower case and without it."""
    parts = (name.lower().rpartition(".") for name in names)
    return {stem for stem, _, extension in parts if extension in extensions}


def is_other_title(title: str, picture: str) -> bool:
    """Long names that begin alike are cut to the same one. Only the title then tells them apart."""
    stem, _ = _as_uploaded(picture.lower().rpartition(".")[0])
    title_end, stem_end = title.lower().rpartition(".")[0][_TAKEOUT_LENGTH:], stem[_TAKEOUT_LENGTH:]
    # Takeout may cut the picture's own name too.
    return not (title_end.startswith(stem_end) or stem_end.startswith(title_end))


def find_sidecars(pictures: Sequence[Path]) -> list[list[Path]]:
    """Each picture's. A folder is listed only once."""
    folders = {picture.parent for picture in pictures}
    listed = {folder: Sidecars(os.listdir(folder) if folder.is_dir() else ()) for folder in folders}
    return [list(map(picture.with_name, listed[picture.parent].of(picture.name))) for picture in pictures]


def _start(name: str) -> str:
    """By every rule here, the names of a picture and of its sidecar have this in common."""
    return name.partition(".")[0].partition("(")[0].partition("-")[0][:_TAKEOUT_LENGTH]


def _takeout_key(stem: str) -> tuple[str, str]:
    """The picture's name as far as a JSON file's name holds it, and the number that follows."""
    title, number = _split_number(stem)
    before, dot, ending = title.rpartition(".")
    # Any part of that ending may have been cut off.
    has_ending = dot and _TAKEOUT_ENDING.startswith(ending)
    return before if has_ending else title, number


def _as_uploaded(stem: str) -> tuple[str, str]:
    """A picture's stem without what Takeout adds to it, and the number that it has added."""
    base, number = _split_number(_EDITED.sub("", stem))
    return _EDITED.sub("", base), number


def _split_number(stem: str) -> tuple[str, str]:
    number = _NUMBER.search(stem)
    return (stem[: number.start()], number[0]) if number else (stem, "")

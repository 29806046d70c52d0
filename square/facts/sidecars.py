"""Tells by their names which XMP and JSON files belong to which picture."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from square.pictures import raw

SUFFIXES = frozenset({".xmp", ".json"})
# Google Takeout cuts a JSON file's name at this length. It adds a number, and ".json", after that.
_TAKEOUT_LENGTH = 46
_TAKEOUT_ENDING = "supplemental-metadata"
_NUMBER = re.compile(r"\(\d+\)$")
# An edited copy has no JSON file of its own. It is marked in the language of the account.
_EDITED = re.compile(r"-(edited|bearbeitet|modifié|editado|ha editado|modificato|bewerkt|edytowane|編集済み)")


class Sidecars:
    """The sidecars among the names in one folder. Letter case does not count."""

    def __init__(self, names: Iterable[str]) -> None:
        self._xmp: dict[str, str] = {}
        self._json: dict[tuple[str, str], str] = {}
        self._raw_stems: set[str] = set()
        for name in sorted(names):
            stem, _, extension = name.lower().rpartition(".")
            if extension == "xmp":
                self._xmp[stem] = name
            elif extension == "json":
                self._json[_takeout_key(stem)] = name
            elif extension in raw.EXTENSIONS:
                self._raw_stems.add(stem)

    def of(self, picture: str) -> list[str]:
        """The names of its sidecars, with XMP first."""
        name = picture.lower()
        stem, _, extension = name.rpartition(".")
        found = [self._xmp.get(name)]
        # Adobe leaves the picture's extension out, and writes sidecars only for RAW files.
        if extension in raw.EXTENSIONS or stem not in self._raw_stems:
            found.append(self._xmp.get(stem))
        if self._json:
            found.append(self._takeout_file(stem, extension))
        return list(filter(None, found))

    def _takeout_file(self, stem: str, extension: str) -> str | None:
        """Of two photos called a.jpg, the second is a(1).jpg, and its JSON file is a.jpg(1).json."""
        for base, number in ((stem, ""), _split_number(_EDITED.sub("", stem))):
            for title in (f"{base}.{extension}", base):
                if found := self._json.get((_cut(title), number)):
                    return found
        return None


def find_sidecars(pictures: Sequence[Path]) -> list[list[Path]]:
    """Each picture's. A folder is listed only once."""
    folders = {picture.parent for picture in pictures}
    listed = {folder: Sidecars(os.listdir(folder) if folder.is_dir() else ()) for folder in folders}
    return [list(map(picture.with_name, listed[picture.parent].of(picture.name))) for picture in pictures]


def _takeout_key(stem: str) -> tuple[str, str]:
    """The picture's name as far as a JSON file's name holds it, and the number that follows."""
    title, number = _split_number(stem)
    before, dot, ending = title.rpartition(".")
    if dot and _TAKEOUT_ENDING.startswith(ending):
        title = before
    return _cut(title), number


def _cut(title: str) -> str:
    return title[:_TAKEOUT_LENGTH].removesuffix(".")


def _split_number(stem: str) -> tuple[str, str]:
    number = _NUMBER.search(stem)
    return (stem[: number.start()], number[0]) if number else (stem, "")

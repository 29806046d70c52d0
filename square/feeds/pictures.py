"""Which cells name pictures, and what a fetched picture's file is called."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from square.feeds.sql import NO_PICTURES, literal
from square.folder.scan import EXTENSIONS

_EXTENSION = rf"\.(?:{'|'.join(sorted(EXTENSIONS))})"
_NAMED = re.compile(rf"""(?i){_EXTENSION}([?#]\S*)?["'}}\],;|\s]*$|^[\[{{].*{_EXTENSION}[?"']""")
_HEADING = re.compile(r"(?i)image|picture|photo|img|thumbnail|bild|foto")
_NOT_THE_PRODUCT = re.compile(r"(?i)swatch|logo|(\b|_)(alt|label|icon|chart|download)(\b|_)")
# A hash of the address, at the end of a fetched file's name.
_MARK = re.compile(r"-([0-9a-f]{16})\.\w+$")


def names_picture(cell: str) -> bool:
    return "<" not in cell and bool(_NAMED.search(cell[-4000:]))


def picture_columns(samples: Mapping[str, Sequence[str]]) -> list[str]:
    """Of each column's first filled cells, most name a picture, or one does under a fitting heading."""

    def holds_pictures(name: str, cells: Sequence[str]) -> bool:
        if _HEADING.search(name):
            return any(names_picture(cell) or re.match(r"(\W*)https?://", cell) for cell in cells)
        return 2 * sum(map(names_picture, cells)) > len(cells)

    found = [name for name, cells in samples.items() if holds_pictures(name, cells)]
    likely = [name for name in found if not _NOT_THE_PRODUCT.search(name)]
    return likely or found or [name for name, cells in samples.items() if any(map(names_picture, cells))]


def listed(cell: str) -> str:
    """SQL for the names in a cell. A comma inside a name or an address divides nothing."""
    in_quotes = literal(rf"""(?i)["'](https?://[^"]+?|[^"']+{_EXTENSION})["']\s*[,\]}}]""")
    marked = rf"regexp_replace({cell}, '(?i)[,;|\s]+(https?://)', chr(31) || '\1', 'g')"
    marked = rf"regexp_replace({marked}, '(?i)({_EXTENSION}) *[,;|\r\n][,;|\s]*', '\1' || chr(31), 'g')"
    several = " OR ".join(
        f"contains({cell}, {mark})" for mark in ("','", "';'", "'|'", "' '", "'['", "chr(10)")
    )
    return f"""CASE WHEN {cell} IS NULL THEN {NO_PICTURES}
        WHEN NOT ({several}) THEN [{cell}]
        WHEN regexp_matches({cell}, '^[\\[{{].*[\\]}}]$') THEN regexp_extract_all({cell}, {in_quotes}, 1)
        ELSE list_filter(string_split({marked}, chr(31)), lambda name: name <> '') END"""


def unversioned(name: str) -> str:
    """SQL for a name without the `?v=2` that follows its extension."""
    return rf"regexp_replace({name}, '(?i)({_EXTENSION})\?.*', '\1')"


def mark_of(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def mark_in(file_name: str) -> str | None:
    return found[1] if (found := _MARK.search(file_name)) else None


def fetched_name(address: str) -> str:
    """It holds only word characters, so it stays inside its folder, and no two addresses share it."""
    name = unquote(re.split("[?#]", address)[0].rstrip("/").rpartition("/")[2])
    stem, _, extension = name.rpartition(".")
    if extension.lower() not in EXTENSIONS:
        # Pictures are read by their content, whichever extension they have.
        stem, extension = name, "jpg"
    stem = re.sub(r"\W+", "-", stem).strip("-")[:50] or "picture"
    return f"{stem}-{mark_of(address)}.{extension.lower()}"

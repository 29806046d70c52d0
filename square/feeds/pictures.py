"""Which cells name pictures, and what a fetched picture's file is called."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from more_itertools import quantify

from square.feeds.sql import NO_PICTURES, literal
from square.folder.scan import EXTENSIONS

_EXTENSION = rf"\.(?:{'|'.join(sorted(EXTENSIONS))})"
# A cell that ends in a picture's name or address, or a JSON list or object that holds one.
_PICTURE_NAME = re.compile(rf"""(?i){_EXTENSION}([?#]\S*)?["'}}\],;|\s]*$|^[\[{{].*{_EXTENSION}[?"']""")
_PICTURE_HEADING = re.compile(r"(?i)image|picture|photo|img|thumbnail|bild|foto")
_NOT_THE_PRODUCT = re.compile(r"(?i)swatch|logo|(\b|_)(alt|label|icon|chart|download)(\b|_)")
_HASH_IN_NAME = re.compile(r"-([0-9a-f]{16})\.\w+$")


def names_picture(cell: str) -> bool:
    return "<" not in cell and bool(_PICTURE_NAME.search(cell[-4000:]))


def picture_columns(samples: Mapping[str, Sequence[str]]) -> list[str]:
    """Guesses which columns name the products' pictures, from each column's first filled cells."""

    def holds_pictures(name: str, cells: Sequence[str]) -> bool:
        if _PICTURE_HEADING.search(name):
            return any(names_picture(cell) or re.match(r"(\W*)https?://", cell) for cell in cells)
        return quantify(cells, names_picture) > len(cells) / 2

    found = [name for name, cells in samples.items() if holds_pictures(name, cells)]
    likely = [name for name in found if not _NOT_THE_PRODUCT.search(name)]
    return likely or found or [name for name, cells in samples.items() if any(map(names_picture, cells))]


def picture_list(cell: str) -> str:
    """SQL for the list of pictures that a cell names. A comma inside a name or an address divides nothing."""
    in_quotes = literal(rf"""(?i)["'](https?://[^"]+?|[^"']+{_EXTENSION})["']\s*[,\]}}]""")
    # chr(31) replaces each separator that comes before an address or after an extension.
    marked = rf"regexp_replace({cell}, '(?i)[,;|\s]+(https?://)', chr(31) || '\1', 'g')"
    marked = rf"regexp_replace({marked}, '(?i)({_EXTENSION}) *[,;|\r\n][,;|\s]*', '\1' || chr(31), 'g')"
    may_hold_several = " OR ".join(f"contains({cell}, {literal(sign)})" for sign in ",;| [\n\x1f")
    return f"""CASE WHEN {cell} IS NULL THEN {NO_PICTURES}
        WHEN NOT ({may_hold_several}) THEN [{cell}]
        WHEN regexp_matches({cell}, '^[\\[{{].*[\\]}}]$') THEN regexp_extract_all({cell}, {in_quotes}, 1)
        ELSE list_filter(string_split({marked}, chr(31)), lambda name: name <> '') END"""


def without_version(name: str) -> str:
    """SQL for a name without the `?v=2` that follows its extension."""
    return rf"if(contains({name}, '?'), regexp_replace({name}, '(?i)({_EXTENSION})\?.*', '\1'), {name})"


def address_hash(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def hash_in_name(file_name: str) -> str | None:
    """The hash of the address, if the name is one that `fetched_name` gave."""
    found = _HASH_IN_NAME.search(file_name)
    return found[1] if found else None


def fetched_name(address: str) -> str:
    """The file name for a download. It cannot lead out of its folder, and no two addresses share it."""
    name = unquote(re.split("[?#]", address)[0].rstrip("/").rpartition("/")[2])
    stem, _, extension = name.rpartition(".")
    if extension.lower() not in EXTENSIONS:
        # Pictures are read by their content, whichever extension they have.
        stem, extension = name, "jpg"
    stem = re.sub(r"\W+", "-", stem).strip("-")[:50] or "picture"
    return f"{stem}-{address_hash(address)}.{extension.lower()}"

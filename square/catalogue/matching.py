"""Finds the image that each row names."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

import numpy as np
from numpy.typing import NDArray

from square.folder.scan import EXTENSIONS


@dataclass(frozen=True)
class Join:
    # Each image's row, or -1.
    rows: NDArray[np.intp]
    # The first row that names several images, or an image that has a row already. Such rows are left out.
    conflict: str | None


class Names:
    """A folder's image names, looked up as people write them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def find(self, written: str) -> list[int]:
        """The images whose path ends as `written` does, for as many folders as both name."""
        if (position := self._exact.get(written)) is not None:
            return [position]
        if written.startswith(("http://", "https://")):
            written = unquote(urlsplit("//host/" + written.partition("://")[2]).path)
        written = written.replace("\\", "/").removeprefix("./")
        if (position := self._exact.get(written)) is not None:
            return [position]
        parts = _parts(written)
        if not is_image_name(written):
            return self._by_ending.get("/".join(parts) + "\0", [])
        if found := self._by_path.get("/".join(parts)) or self._by_ending.get("/".join(parts)):
            return found
        # It may start above the folder, as C:\shop\images\a.jpg does.
        tails = ("/".join(parts[n:]) for n in range(1, len(parts)))
        return next(filter(None, map(self._by_path.get, tails)), [])

    def join(self, written: Sequence[str | None], lines: Sequence[int]) -> Join:
        rows, conflict = [-1] * len(self.names), None
        for row, name in enumerate(written):
            found = self.find(name) if name else []
            if len(found) > 1:
                first, second = sorted(self.names[position] for position in found)[:2]
                problem = f"may be {first} or {second}; write its path inside the folder"
            elif found and rows[found[0]] >= 0:
                problem = f"has a row already, on line {lines[rows[found[0]]]}; keep one row for each image"
            else:
                if found:
                    rows[found[0]] = row
                continue
            conflict = conflict or f"line {lines[row]}: {name!r} {problem}"
        return Join(np.array(rows, np.intp), conflict)

    @cached_property
    def _by_path(self) -> dict[str, list[int]]:
        table = defaultdict(list)
        for position, name in enumerate(self.names):
            table["/".join(_parts(name))].append(position)
        return table

    @cached_property
    def _by_ending(self) -> dict[str, list[int]]:
        """By each path's last parts; also with a NUL in place of the extension."""
        table: dict[str, list[int]] = defaultdict(list)
        for path, positions in self._by_path.items():
            while path:
                table[path] += positions
                table[path.rpartition(".")[0] + "\0"] += positions
                path = path.partition("/")[2]
        return table


def is_image_name(written: str) -> bool:
    _, dot, extension = written.partition("?")[0].rpartition(".")
    return bool(dot) and extension.lower() in EXTENSIONS


def _parts(path: str) -> list[str]:
    # macOS stores accents apart from their letters, and Windows ignores case.
    return [part for part in unicodedata.normalize("NFC", path).lower().split("/") if part]

"""Finds the images that a catalogue names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from square.feeds.pictures import mark_in, mark_of
from square.folder.scan import EXTENSIONS


@dataclass(frozen=True)
class Join:
    # Each image's first row, or -1.
    rows: NDArray[np.intp]
    conflict: str | None


@dataclass(frozen=True)
class Unmatched:
    """How many names found no image, and how many were left out as doubtful, with the first of each."""

    absent: int
    first_absent: str | None
    doubtful: int
    first_doubt: str | None


class Names:
    """A folder's image names, looked up as people write them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def find(self, written: str) -> list[int]:
        """The images whose path ends as `written` does, for as many folders as both name."""
        if (position := self._exact.get(written)) is not None:
            return [position]
        if self._fetched and (position := self._fetched.get(mark_of(written))) is not None:
            return [position]
        written = _path_of(written) or written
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

    def match(
        self, written: Sequence[str | None], rows: Sequence[int] | NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Unmatched]:
        """Each name's image, or -1. `rows` holds the row that each is written on."""
        found: dict[str | None, int] = {None: -1}
        absent, doubts, paths = [], [], defaultdict(set)
        for name in dict.fromkeys(filter(None, written)):
            if (position := self._exact.get(name)) is not None:
                found[name] = position
                continue
            positions = self.find(name)
            found[name] = positions[0] if len(positions) == 1 else -1
            if len(positions) > 1:
                first, second = sorted(self.names[position] for position in positions)[:2]
                doubts.append(f"{name[:200]!r} may be {first} or {second}; write its path inside the folder")
            elif not positions:
                absent.append(name)
            elif path := _path_of(name):
                paths[positions[0]].add(path.partition("/")[2])
        images = np.array([found[name or None] for name in written], np.intp)
        suspects = np.isin(images, [position for position in paths if len(paths[position]) > 1])
        shared = _clashes((images[n], written[n] or "", rows[n]) for n in np.flatnonzero(suspects).tolist())
        doubts += [
            f"several addresses end in {self.names[n]}; `square download` keeps them apart" for n in shared
        ]
        images[np.isin(images, shared)] = -1
        return images, Unmatched(len(absent), next(iter(absent), None), len(doubts), next(iter(doubts), None))

    def join(self, written: Sequence[str | None], lines: Sequence[int]) -> Join:
        images, problems = self.match(written, lines)
        rows = np.full(len(self.names), -1, np.intp)
        named, first = np.unique(images, return_index=True)
        rows[named[named >= 0]] = first[named >= 0]
        return Join(rows, problems.first_doubt)

    @cached_property
    def _fetched(self) -> dict[str, int]:
        """The files that `square download` wrote."""
        return {mark: position for position, name in enumerate(self.names) if (mark := mark_in(name))}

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


def _clashes(links: Iterable[tuple[int, str, int]]) -> list[int]:
    """The images that two addresses end in, unless the same rows list both, as they may a thumbnail."""
    rows: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for image, address, row in links:
        if path := _path_of(address):
            rows[image][path.partition("/")[2]].add(row)
    return [image for image, by_path in rows.items() if len(set(map(frozenset, by_path.values()))) > 1]


def _path_of(address: str) -> str | None:
    """A web address's host and path."""
    return unquote(found[1]) if (found := re.match(r"(?i)(?:https?:)?//([^?#]*)", address)) else None


def _parts(path: str) -> list[str]:
    # macOS stores accents apart from their letters, and Windows ignores case.
    return [part for part in unicodedata.normalize("NFC", path).lower().split("/") if part]

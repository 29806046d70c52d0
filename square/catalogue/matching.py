"""Finds the images that a catalogue names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from square.feeds.pictures import address_hash, hash_in_name
from square.folder.scan import EXTENSIONS

_ANY_EXTENSION = "\0"


@dataclass(frozen=True)
class Unmatched:
    """How many names found no image, and how many were left out as doubtful, with the first of each."""

    absent: int
    first_absent: str | None
    doubtful: int
    first_doubt: str | None


class ImageNames:
    """A folder's image names, looked up as people write them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    def find(self, written: str) -> list[int]:
        """The images that a name, path or address may mean. Their paths end as it does."""
        if written in self._exact:
            return [self._exact[written]]
        if self._by_address_hash and (key := address_hash(written)) in self._by_address_hash:
            return [self._by_address_hash[key]]
        written = (_host_and_path(written) or written).replace("\\", "/").removeprefix("./")
        if written in self._exact:
            return [self._exact[written]]
        path = _normalised(written)
        if not is_image_name(written):
            return self._by_ending.get(path + _ANY_EXTENSION, [])
        if found := self._by_path.get(path) or self._by_ending.get(path):
            return found
        # It may start above the folder, as C:\shop\images\a.jpg does.
        return next((self._by_path[ending] for ending in _endings(path) if ending in self._by_path), [])

    def match(
        self, written: Sequence[str | None], rows: Sequence[int] | NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Unmatched]:
        """Each name's image, or -1. `rows` holds the row that each is written on."""
        image_of: dict[str | None, int] = {}
        absent, doubts, url_paths = [], [], defaultdict(set)
        for name in dict.fromkeys(filter(None, written)):
            if (position := self._exact.get(name)) is not None:
                image_of[name] = position
                continue
            positions = self.find(name)
            if not positions:
                absent.append(name)
            elif len(positions) > 1:
                first, second = sorted(self.names[position] for position in positions)[:2]
                doubts.append(f"{name[:200]!r} may be {first} or {second}; write its path inside the folder")
            else:
                image_of[name] = positions[0]
                if address := _host_and_path(name):
                    url_paths[positions[0]].add(address.partition("/")[2])
        images = np.array([image_of.get(name, -1) for name in written], np.intp)
        contested = [image for image, paths in url_paths.items() if len(paths) > 1]
        links = np.flatnonzero(np.isin(images, contested)).tolist()
        clashing = _clashing_images((images[n], written[n] or "", rows[n]) for n in links)
        for image in clashing:
            doubts.append(f"several addresses end in {self.names[image]}; `square download` keeps them apart")
        images[np.isin(images, clashing)] = -1
        return images, Unmatched(len(absent), next(iter(absent), None), len(doubts), next(iter(doubts), None))

    @cached_property
    def _by_address_hash(self) -> dict[str, int]:
        """The files that `square download` wrote."""
        return {mark: position for position, name in enumerate(self.names) if (mark := hash_in_name(name))}

    @cached_property
    def _by_path(self) -> dict[str, list[int]]:
        table = defaultdict(list)
        for position, name in enumerate(self.names):
            table[_normalised(name)].append(position)
        return table

    @cached_property
    def _by_ending(self) -> dict[str, list[int]]:
        """By every ending of each path, with its extension and with `_ANY_EXTENSION`."""
        table: dict[str, list[int]] = defaultdict(list)
        for path, positions in self._by_path.items():
            for ending in _endings(path):
                table[ending] += positions
                table[ending.rpartition(".")[0] + _ANY_EXTENSION] += positions
        return table


def is_image_name(written: str) -> bool:
    _, dot, extension = written.partition("?")[0].rpartition(".")
    return bool(dot) and extension.lower() in EXTENSIONS


def _clashing_images(links: Iterable[tuple[int, str, int]]) -> list[int]:
    """The images that different addresses end in. Addresses on the same rows are sizes of one picture."""
    rows: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for image, address, row in links:
        if path := _host_and_path(address):
            rows[image][path.partition("/")[2]].add(row)
    return [image for image, by_path in rows.items() if len(set(map(frozenset, by_path.values()))) > 1]


def _host_and_path(address: str) -> str | None:
    """A web address without its scheme and query. None for anything else."""
    found = re.match(r"(?i)(?:https?:)?//([^?#]*)", address)
    return unquote(found[1]) if found else None


def _normalised(path: str) -> str:
    # macOS stores accents apart from their letters, and Windows ignores case.
    return "/".join(filter(None, unicodedata.normalize("NFC", path).lower().split("/")))


def _endings(path: str) -> Iterator[str]:
    """For a/b/c.jpg: a/b/c.jpg, b/c.jpg and c.jpg."""
    while path:
        yield path
        path = path.partition("/")[2]

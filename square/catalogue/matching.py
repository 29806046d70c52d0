"""Finds the images that a catalogue names."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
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
        self, written: Iterable[str | None], rows: Sequence[int] | NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Unmatched]:
        """Each name's image, or -1. `rows` holds the row that each is written on."""
        image_of: dict[str | None, int] = {}
        matched: list[str | None] = []
        doubts: dict[str, str] = {}
        # A feed may name millions of pictures that the folder lacks, so only their hashes are kept.
        absent, first_absent = array("q"), None
        find = lru_cache(1024)(self.find)
        for name in written:
            if name and name not in image_of:
                positions = find(name)
                if len(positions) == 1:
                    image_of[name] = positions[0]
                elif positions:
                    first, second = sorted(self.names[position] for position in positions)[:2]
                    fix = "write its path inside the folder"
                    doubts[name] = f"{name[:200]!r} may be {first} or {second}; {fix}"
                else:
                    absent.append(hash(name))
                    first_absent = first_absent or name
            matched.append(name if name in image_of else None)
        images = np.array([image_of.get(name, -1) for name in matched], np.intp)
        links = np.flatnonzero(np.isin(images, self._contested(image_of))).tolist()
        clashing = _clashing_images((images[n], matched[n] or "", rows[n]) for n in links)
        images[np.isin(images, clashing)] = -1
        reasons = list(doubts.values())
        for image in clashing:
            reasons.append(
                f"several addresses end in {self.names[image]}; `square download` keeps them apart"
            )
        return images, Unmatched(
            len(np.unique(absent)), first_absent, len(reasons), next(iter(reasons), None)
        )

    def _contested(self, image_of: dict[str | None, int]) -> list[int]:
        """The images that addresses with different paths were matched to."""
        paths = defaultdict(set)
        for name, image in image_of.items():
            if name and name not in self._exact and (address := _host_and_path(name)):
                paths[image].add(address.partition("/")[2])
        return [image for image, found in paths.items() if len(found) > 1]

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

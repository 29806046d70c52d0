"""What a benchmark's file declares, and the helpers that its loader shares with the others."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from square.data import Ranking, tie_key
from square.datasets.base import Dataset, Label, Part, Protocol, Source
from square.errors import SquareError
from square.system.files import read_json

Rankings = Mapping[str, Ranking]


@dataclass(frozen=True)
class Annotations:
    parts: list[Part]
    labels: dict[str, Label]
    # Why it cannot be run, when there is still enough to score or check a submission.
    lacks: str = ""


@dataclass(frozen=True)
class Submission:
    """A benchmark's own file format."""

    # File names and contents, from rankings that are already validated and cut to `depth`.
    write: Callable[[Dataset, Rankings], dict[str, bytes]]
    read: Callable[[Dataset, Path], list[Ranking]]
    depth: int
    subset_depth: int = 0
    max_bytes: int | None = None
    # Where the files of a split with hidden labels go.
    upload: str = ""


@dataclass(frozen=True)
class Benchmark:
    load: Callable[[Path, Source], Annotations]
    protocol: Protocol
    # The first is the default.
    splits: tuple[str, ...]
    # Queries and gallery images, by split and part. None where no figure is published.
    official: Mapping[tuple[str, str], tuple[int, int | None]]
    parts: tuple[str, ...] = ()
    # Each variant's name, with the caveat that it adds.
    variants: Mapping[str, str] = field(default_factory=dict)
    submission: Submission | None = None


def existing(root: Path, *names: str) -> Path | None:
    return next((root / name for name in names if (root / name).exists()), None)


def folder(root: Path, *names: str) -> Path:
    """The first that exists, else the first: images may be absent while annotations are read."""
    return existing(root, *names) or root / names[0]


def find(root: Path, *names: str) -> Path:
    if path := existing(root, *names):
        return path
    raise SquareError(absent(root, *names))


def absent(root: Path, *names: str) -> str:
    return f"{root} has no {' or '.join(names)}; point --root at the data set as it was downloaded"


def records(path: Path) -> list[dict[str, Any]]:
    found = read_json(path)
    if not isinstance(found, list) or not all(isinstance(record, dict) for record in found):
        raise SquareError(f"{path}: expected a JSON array of objects")
    return found


def distinct(names: Sequence[str], salt: str = "") -> list[str]:
    """Numbers repeated names (a, a#2) by lot, so that an id says nothing about its place in the list."""
    ids = list(names)
    counts, seen = Counter(names), Counter[str]()
    repeated = [place for place, name in enumerate(names) if counts[name] > 1]
    for place in sorted(repeated, key=lambda place: tie_key(f"{salt} {names[place]} {place}")):
        seen[names[place]] += 1
        if seen[names[place]] > 1:
            ids[place] += f"#{seen[names[place]]}"
    return ids


def id_list(path: Path, query: str, value: Any) -> list[str]:
    """One query's image ids from a submission file."""
    if not isinstance(value, list) or not all(type(entry) in (str, int) for entry in value):
        raise SquareError(f"{path}, query {query}: expected a list of image ids")
    return [str(entry) for entry in value]

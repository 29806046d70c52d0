"""What each benchmark's module declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from square.data import Ranking
from square.datasets.base import Dataset, Label, Part, Protocol, Source

Rankings = Mapping[str, Ranking]


@dataclass(frozen=True)
class Annotations:
    parts: list[Part]
    labels: dict[str, Label]
    # A message if something that a run needs is missing. A submission can still be scored.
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

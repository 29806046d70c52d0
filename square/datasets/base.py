"""What a data set is to the rest of square."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from square.item import Item
from square.query import Query


@dataclass(frozen=True)
class Source:
    """Enough to load a data set again. A run records it."""

    # A benchmark's name, or the absolute path of a user's own data set.
    dataset: str
    root: str | None = None
    split: str | None = None
    # Only these parts: FashionIQ's categories or GeneCIS's tasks. Empty means all.
    parts: tuple[str, ...] = ()
    # The first so many queries of each part.
    limit: int | None = None
    skip_missing: bool = False
    # Named departures from a benchmark's default protocol.
    variants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Label:
    targets: tuple[str, ...]
    groups: tuple[str, ...] = ()
    # What finding an id earns in recall, from 0 to 1. None means 1 for every target.
    gains: Mapping[str, float] | None = None


@dataclass(frozen=True)
class Protocol:
    """How a data set is scored."""

    # R@K, Rsubset@K, mAP@K, and mAP and mINP over the whole gallery.
    metrics: tuple[str, ...] = ("mAP@10", "R@1", "R@5", "R@10")
    headline: str = "mAP@10"
    # What becomes of a query's own reference image, in words.
    reference: str = "removed from its own ranking"
    # Metrics whose mean is reported as "Avg".
    summary: tuple[str, ...] = ()


@dataclass(frozen=True)
class Part:
    """Queries with the gallery that they are ranked against. Item ids are unique within it."""

    name: str
    items: list[Item]
    queries: list[Query]

    def item(self, name: str) -> Item:
        return self._by_id[name]

    @cached_property
    def _by_id(self) -> dict[str, Item]:
        return {item.id: item for item in self.items}


@dataclass(frozen=True)
class Dataset:
    # With every default filled in and paths made absolute, so that equal sources are the same data.
    source: Source
    # A short name for run folders and tables.
    name: str
    # Query ids are unique across parts.
    parts: list[Part]
    # By query id. Empty where the labels are hidden.
    labels: Mapping[str, Label]
    # Why its scores do not compare with published ones, if they do not.
    caveats: list[str] = field(default_factory=list)
    protocol: Protocol = Protocol()
    # Settings must not be chosen on it.
    is_test: bool = False

    @property
    def warnings(self) -> list[str]:
        """The caveats as sentences, to stand beside its scores."""
        return [f"Not comparable with published scores: {caveat}." for caveat in self.caveats]

    @property
    def queries(self) -> list[Query]:
        return [query for part in self.parts for query in part.queries]

    def trimmed(self) -> "Dataset":
        """Without the labels of queries that it no longer has."""
        return replace(self, labels={q.id: self.labels[q.id] for q in self.queries if q.id in self.labels})

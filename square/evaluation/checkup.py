"""Checks that a data set is complete, without a model."""

from dataclasses import dataclass, replace
from pathlib import Path

from square.datasets import Dataset, Source, damage
from square.datasets.loading import load_annotations, official_counts


@dataclass(frozen=True)
class Count:
    what: str
    found: int
    official: int | None


@dataclass(frozen=True)
class Checkup:
    dataset: Dataset
    counts: list[Count]
    # How many image files it needs.
    files: int
    missing: list[Path]
    unreadable: dict[Path, str]
    # An annotation file or folder that a run needs, if one is absent.
    lacks: str

    @property
    def ready(self) -> bool:
        miscounted = any(count.official not in (None, count.found) for count in self.counts)
        return not (self.missing or self.unreadable or self.lacks or miscounted)


def check(source: Source, cache: Path) -> Checkup:
    """Counts the annotations and decodes every image that has not been decoded before."""
    dataset, lacks = load_annotations(replace(source, limit=None))
    counts = []
    for part in dataset.parts:
        queries, images = official_counts(dataset.source, part)
        prefix = "" if part.name == "all" else f"{part.name} "
        counts.append(Count(f"{prefix}queries", len(part.queries), queries))
        counts.append(Count(f"{prefix}gallery", len(part.items), images))
    items = damage.needed(dataset.parts)
    faults = dict(sorted((item.path, why) for item, why in damage.damaged(items, cache).items()))
    missing = [path for path, why in faults.items() if why == damage.MISSING]
    unreadable = {path: why for path, why in faults.items() if why != damage.MISSING}
    return Checkup(dataset, counts, len({item.path for item in items}), missing, unreadable, lacks)

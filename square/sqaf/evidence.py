"""What a fusion is given, and what it must provide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from square.data import Vectors, unit
from square.gallery.scoring import Sample, Scorer
from square.query import Caption, Query


@dataclass(frozen=True)
class Evidence:
    """One query as unit vectors. What the query lacks is None."""

    query: Query
    written: Caption | None
    # One row for each reference.
    images: Vectors
    sample: Sample
    # Encodes any texts, through the cache.
    embed: Callable[[Sequence[str]], Vectors]
    # The vector of each picture that the query borrows from, by the respect that it borrows.
    borrowed: Mapping[str, Vectors] = field(default_factory=dict)
    # Whether the gallery's items are tiles or people, and not whole pictures.
    in_regions: bool = False

    @property
    def image(self) -> Vectors | None:
        return unit(self.images.mean(axis=0)) if len(self.images) else None

    @property
    def text(self) -> Vectors | None:
        return self._vector(self.query.text)

    @property
    def caption(self) -> Vectors | None:
        return self._vector(self.written.caption) if self.written else None

    @property
    def reference_caption(self) -> Vectors | None:
        return self._vector(self.written.reference_caption) if self.written else None

    def _vector(self, text: str) -> Vectors | None:
        return self.embed([text])[0] if text.strip() else None


class Fusion(Protocol):
    def texts(self, query: Query, written: Caption | None) -> Sequence[str]:
        """Texts that `__call__` will embed, so that many queries' can be encoded in one batch."""

    def __call__(self, evidence: Evidence) -> Scorer: ...

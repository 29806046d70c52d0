"""What a user's reranker is given for each result."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from square.data import Vectors
from square.item import Item


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(Item):
    """An item with what the first pass knows of it. It equals the plain item."""

    score: float
    # From 1.
    rank: int
    # Called only on demand, since a run may have to embed the picture again.
    get_vector: Callable[[], Vectors] = field(repr=False)

    @staticmethod
    def of(item: Item, score: float, rank: int, get_vector: Callable[[], Vectors]) -> "Candidate":
        return Candidate(**_item_fields(item), score=score, rank=rank, get_vector=get_vector)

    @property
    def vector(self) -> Vectors:
        """Its unit vector, from the first pass's encoder."""
        return self.get_vector()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Item) and _item_fields(self) == _item_fields(other)

    __hash__ = Item.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """A reranker may hand its candidates to a pool of processes."""
        item = Item(**_item_fields(self))
        return Candidate.of, (item, self.score, self.rank, partial(np.asarray, self.vector))


def _item_fields(item: Item) -> dict[str, Any]:
    return {one.name: getattr(item, one.name) for one in fields(Item)}

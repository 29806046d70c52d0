"""Which items may be a query's results. A scope applies before the top K is cut, and changes no score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from square.data import Query, Vectors
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scoring import Scorer


@dataclass(frozen=True)
class Scope:
    # The few items that are never results, such as the reference itself.
    excluded: Positions = field(default_factory=lambda: np.empty(0, np.intp))
    # What a filter or a subfolder allows.
    mask: Mask | None = None
    # When given, only these are ranked.
    candidates: Positions | None = None
    # A number for each item. Each group gives one result, and an excluded item's group gives none.
    groups: NDArray[np.int64] | None = None

    @staticmethod
    def of(query: Query, gallery: Gallery) -> "Scope":
        """What the query itself says, by id."""
        excluded = gallery.find([name for name in query.exclude if name in gallery.positions])
        return Scope(
            excluded, candidates=None if query.candidates is None else gallery.find(query.candidates)
        )

    @property
    def whole(self) -> bool:
        return self.mask is None and self.candidates is None and self.groups is None


def search_within(
    gallery: Gallery, scorers: Sequence[Scorer], scopes: Sequence[Scope], k: int
) -> Iterator[tuple[Positions, Vectors]]:
    """Each scorer's best `k` positions within its scope, with their scores."""
    depth = k + max((len(scope.excluded) for scope in scopes), default=0)
    # Queries of the whole gallery share their passes over it.
    shared = gallery.search([one for one, scope in zip(scorers, scopes, strict=True) if scope.whole], depth)
    for scorer, scope in zip(scorers, scopes, strict=True):
        if scope.whole:
            positions, scores = next(shared)
        elif scope.candidates is not None:
            positions, scores = gallery.order(scorer, scope.candidates)
        elif scope.groups is not None:
            others = ~np.isin(scope.groups, scope.groups[scope.excluded])
            mask = others if scope.mask is None else others & scope.mask
            positions, scores = best_of_each(gallery, scorer, k, mask, scope.groups)
        else:
            positions, scores = next(gallery.search([scorer], depth, scope.mask))
        kept = np.flatnonzero(~np.isin(positions, scope.excluded))[:k]
        yield positions[kept], scores[kept]


def best_of_each(
    gallery: Gallery, scorer: Scorer, k: int, mask: Mask, groups: NDArray[np.int64]
) -> tuple[Positions, Vectors]:
    """The best image of each of the best `k` groups."""
    best, depth = np.empty(0, np.intp), 8 * k
    while len(best) < k and mask.any():
        found, _ = next(gallery.search([scorer], depth, mask))
        best = np.concatenate([best, found[np.unique(groups[found], return_index=True)[1]]])
        # Large groups filled the list. Look again without them.
        mask, depth = mask & ~np.isin(groups, groups[found]), 4 * depth
    positions, scores = gallery.order(scorer, best)
    return positions[:k], scores[:k]

"""Which items may be a query's results. A scope applies before the top K is cut, and changes no score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray

from square.data import Vectors
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scoring import Scorer
from square.query import Query

# How many pictures are looked at first, for each group that is wanted.
GROUPED = 8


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


def search_within(
    gallery: Gallery, scorers: Sequence[Scorer], scopes: Sequence[Scope], k: int
) -> Iterator[tuple[Positions, Vectors]]:
    """Each scorer's best `k` positions within its scope, with their scores."""
    depth = k + max((len(scope.excluded) for scope in scopes), default=0)
    # Queries with one filter, or none, share their passes over the gallery.
    sharing = map_reduce(
        (pair for pair in zip(scorers, scopes, strict=True) if pair[1].candidates is None),
        lambda pair: (id(pair[1].mask), pair[1].groups is None),
    )
    shared = {
        (mask, ungrouped): gallery.search(
            [scorer for scorer, _ in pairs], depth if ungrouped else GROUPED * depth, pairs[0][1].mask
        )
        for (mask, ungrouped), pairs in sharing.items()
    }
    for scorer, scope in zip(scorers, scopes, strict=True):
        if scope.candidates is not None:
            positions, scores = gallery.order(scorer, scope.candidates)
        else:
            positions, scores = next(shared[id(scope.mask), scope.groups is None])
        if scope.groups is None:
            kept = np.flatnonzero(~np.isin(positions, scope.excluded))[:k]
        else:
            barred, groups = scope.groups[scope.excluded], scope.groups[positions]
            kept = np.sort(np.unique(groups, return_index=True)[1])
            kept = kept[~np.isin(groups[kept], barred)][:k]
            if len(kept) < k and len(positions) == GROUPED * depth:
                others = ~np.isin(scope.groups, barred)
                yield best_of_each(
                    gallery, scorer, k, others if scope.mask is None else others & scope.mask, scope.groups
                )
                continue
        yield positions[kept], scores[kept]


def best_of_each(
    gallery: Gallery, scorer: Scorer, k: int, mask: Mask, groups: NDArray[np.int64]
) -> tuple[Positions, Vectors]:
    """The best image of each of the best `k` groups."""
    best, depth = np.empty(0, np.intp), GROUPED * k
    while len(best) < k and mask.any():
        found, _ = next(gallery.search([scorer], depth, mask))
        best = np.concatenate([best, found[np.unique(groups[found], return_index=True)[1]]])
        # Large groups filled the list. Look again without them.
        mask, depth = mask & ~np.isin(groups, groups[found]), 4 * depth
    positions, scores = gallery.order(scorer, best)
    return positions[:k], scores[:k]

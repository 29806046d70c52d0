"""Which items may be a query's results. A scope applies before the top K is cut, and changes no score."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from square.data import Vectors
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scoring import Scorer
from square.gallery.sharing import Sharing
from square.query import Query

# How many items are looked at first, for each group that is wanted. It is more than a picture's tiles.
GROUPED = 12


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
    # Where an item may be in several groups, this takes the place of `excluded` and `groups`.
    sharing: Sharing | None = None

    @staticmethod
    def of(query: Query, gallery: Gallery) -> "Scope":
        """The scope that the query's own `exclude` and `candidates` give."""
        excluded = gallery.find([name for name in query.exclude if name in gallery.positions])
        candidates = None if query.candidates is None else gallery.find(query.candidates)
        return Scope(excluded, candidates=candidates)


def search_within(
    gallery: Gallery, scorers: Sequence[Scorer], scopes: Sequence[Scope], k: int
) -> Iterator[tuple[Positions, Vectors]]:
    """Each scorer's best `k` positions within its scope, with their scores."""
    depth = k + max((len(scope.excluded) for scope in scopes), default=0)
    results = _search_together(gallery, scorers, scopes, depth)
    for scorer, scope, (positions, scores) in zip(scorers, scopes, results, strict=True):
        if scope.sharing:
            yield scope.sharing.best(gallery, scorer, k, scope.mask, positions, scope.candidates is None)
            continue
        if scope.groups is None:
            kept = np.flatnonzero(~np.isin(positions, scope.excluded))[:k]
            yield positions[kept], scores[kept]
            continue
        excluded_groups, groups = scope.groups[scope.excluded], scope.groups[positions]
        kept = np.sort(_first_of_each(groups))
        kept = kept[~np.isin(groups[kept], excluded_groups)][:k]
        if len(kept) == k or len(positions) != GROUPED * depth:
            yield positions[kept], scores[kept]
        else:  # A few large groups filled the whole list.
            mask = ~np.isin(scope.groups, excluded_groups)
            mask = mask if scope.mask is None else mask & scope.mask
            yield best_of_each(gallery, scorer, k, mask, scope.groups)


def _search_together(
    gallery: Gallery, scorers: Sequence[Scorer], scopes: Sequence[Scope], depth: int
) -> Iterator[tuple[Positions, Vectors]]:
    """Each scorer's best positions. Those with the same mask and depth share passes over the gallery."""
    masks = {id(scope.mask): scope.mask for scope in scopes}
    keys = [(id(scope.mask), depth if scope.groups is None else GROUPED * depth) for scope in scopes]
    batches = defaultdict(list)
    for key, scorer, scope in zip(keys, scorers, scopes, strict=True):
        if scope.candidates is None:
            batches[key].append(scorer)
    searches = {(mask, k): gallery.search(batch, k, masks[mask]) for (mask, k), batch in batches.items()}
    for key, scorer, scope in zip(keys, scorers, scopes, strict=True):
        yield next(searches[key]) if scope.candidates is None else gallery.order(scorer, scope.candidates)


def _first_of_each(groups: NDArray[np.int64]) -> Positions:
    return np.unique(groups, return_index=True)[1]


def best_of_each(
    gallery: Gallery, scorer: Scorer, k: int, mask: Mask, groups: NDArray[np.int64]
) -> tuple[Positions, Vectors]:
    """The best image of each of the best `k` groups."""
    best, depth = np.empty(0, np.intp), GROUPED * k
    while len(best) < k and mask.any():
        found, _ = next(gallery.search([scorer], depth, mask))
        best = np.concatenate([best, found[_first_of_each(groups[found])]])
        # Large groups filled the list. Look again without them.
        mask, depth = mask & ~np.isin(groups, groups[found]), 4 * depth
    positions, scores = gallery.order(scorer, best)
    return positions[:k], scores[:k]

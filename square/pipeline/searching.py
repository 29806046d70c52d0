"""The first pass: each query's best items within its scope."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from more_itertools import map_reduce

from square.data import Ranking, Vectors
from square.errors import SquareError
from square.gallery.exact import Positions
from square.gallery.scope import Scope, search_within
from square.gallery.scoring import Scorer
from square.pipeline.collection import Collection
from square.pipeline.outcome import Outcome
from square.query import Query

# A strict query looks for results that fit among at least this many.
STRICT_DEPTH = 200
# A distinct query looks for copies this far below its last result, and among this many results at most.
SPARE, MAX_COMPARED = 20, 5000


@dataclass(frozen=True)
class SearchStage:
    collection: Collection
    depth: int

    def __call__(self, batch: list[Outcome]) -> list[Outcome]:
        results = list(batch)
        for places in map_reduce(range(len(batch)), lambda place: _scan_key(batch[place].query)).values():
            alike = [batch[place] for place in places]
            try:
                found = list(self._search_together(alike))
            except SquareError as error:  # It comes from what they share, such as a wrong filter.
                found = [replace(outcome, error=error) for outcome in alike]
            for place, outcome in zip(places, found, strict=True):
                results[place] = outcome
        return results

    def _search_together(self, alike: list[Outcome]) -> Iterator[Outcome]:
        gallery, typical = self.collection.gallery, alike[0].query
        depth = max(self.depth, STRICT_DEPTH) if typical.strict else self.depth
        if typical.distinct and depth > MAX_COMPARED:
            raise SquareError(f"--distinct gives at most {MAX_COMPARED:,} results; lower --top")
        scanned = min(2 * depth + SPARE, MAX_COMPARED) if typical.distinct else depth
        scorers = [outcome.fused for outcome in alike]
        scopes = [self.collection.scope(outcome.query) for outcome in alike]
        found = search_within(gallery, scorers, scopes, scanned)
        for outcome, scope, (positions, scores) in zip(alike, scopes, found, strict=True):
            query = outcome.query
            others: dict[str, list[str]] = {}
            if query.distinct:
                positions, scores, others = self._without_copies(
                    outcome.fused, scope, depth, positions, scores
                )
            first = Ranking(query.id, gallery.names(positions), scores.tolist())
            if query.subset is not None:
                subset = replace(scope, candidates=gallery.find(query.subset))
                inner, inner_scores = self._search_alone(outcome.fused, subset, depth)
                first = replace(
                    first, subset_ranking=gallery.names(inner), subset_scores=inner_scores.tolist()
                )
            for note in self.collection.selection.notes(query.where) if query.where else ():
                outcome = outcome.with_note(note)
            yield replace(outcome, first=first, order=first.ranking, positions=positions, others=others)

    def _without_copies(
        self, scorer: Scorer, scope: Scope, depth: int, positions: Positions, scores: Vectors
    ) -> tuple[Positions, Vectors, dict[str, list[str]]]:
        """The best picture of each of the best `depth` sets of copies, and the others that it stands for."""
        leaders = self.collection.leaders(positions)
        # Where copies have filled the list, look further down, until the scope has no more.
        while len(set(leaders)) < depth and 2 * depth < len(positions) < MAX_COMPARED:
            deeper = self._search_alone(scorer, scope, min(4 * len(positions), MAX_COMPARED))
            if len(deeper[0]) == len(positions):
                break
            positions, scores = deeper
            leaders = self.collection.leaders(positions)
        # A leader is the place in the ranking of its set's best picture.
        sets_by_leader = map_reduce(range(len(leaders)), leaders.__getitem__)
        names, best = self.collection.gallery.names(positions), sorted(sets_by_leader)[:depth]
        others = {names[leader]: [names[place] for place in sets_by_leader[leader][1:]] for leader in best}
        return positions[best], scores[best], others

    def _search_alone(self, scorer: Scorer, scope: Scope, depth: int) -> tuple[Positions, Vectors]:
        return next(search_within(self.collection.gallery, [scorer], [scope], depth))


def _scan_key(query: Query) -> tuple[object, ...]:
    """Equal for queries that can share a scan of the gallery."""
    return query.under, query.where, query.group_by, query.strict, query.distinct

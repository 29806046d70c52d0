"""The first pass: each query's best items within its scope."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from more_itertools import map_reduce

from square.data import Ranking, Vectors
from square.errors import SquareError
from square.gallery.exact import Positions
from square.gallery.scope import Scope
from square.pipeline.collection import Collection
from square.pipeline.outcome import Outcome
from square.query import Query
from square.regions.layer import Match

# A strict query looks for results that fit among at least this many.
STRICT_DEPTH = 200
# A distinct query first looks for copies up to this far below its last result, and among this many at most.
SPARE, MAX_COMPARED = 80, 5000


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
        typical = alike[0].query
        layer = self.collection.layer(typical)
        depth = max(self.depth, STRICT_DEPTH) if typical.strict else self.depth
        if typical.distinct and depth > MAX_COMPARED:
            raise SquareError(f"--distinct gives at most {MAX_COMPARED:,} results; lower --top")
        scanned = _compared_at_first(depth) if typical.distinct else depth
        scopes = [self.collection.scope(outcome.query) for outcome in alike]
        notes = self.collection.filter_notes(typical.under, typical.where)
        found = layer.search([outcome.fused for outcome in alike], scopes, scanned)
        for outcome, scope, (positions, scores) in zip(alike, scopes, found, strict=True):
            if outcome.query.distinct:
                outcome = self._without_copies(outcome, scope, depth, positions, scores)
            else:
                outcome = _ranked(outcome, positions, scores, layer.matches(outcome.fused, positions))
            for note in notes:
                outcome = outcome.with_note(note)
            yield outcome if outcome.query.subset is None else self._with_subset(outcome, scope, depth)

    def _without_copies(
        self, outcome: Outcome, scope: Scope, depth: int, positions: Positions, scores: Vectors
    ) -> Outcome:
        """Keeps the largest picture of each set of copies, down to `depth`, and notes the others."""
        layer = self.collection.layer(outcome.query)
        leaders = self.collection.leaders(positions, layer)
        # Where copies have filled the list, look further down, until the scope has no more.
        while len(set(leaders)) < depth and _compared_at_first(depth) <= len(positions) < MAX_COMPARED:
            deeper = next(layer.search([outcome.fused], [scope], min(4 * len(positions), MAX_COMPARED)))
            if len(deeper[0]) == len(positions):
                break
            positions, scores = deeper
            leaders = self.collection.leaders(positions, layer)
        # Each set holds places in the ranking. Of equally large pictures, `max` takes the first.
        sets = map_reduce(range(len(leaders)), leaders.__getitem__).values()
        pixels = self.collection.pixels(positions, layer).tolist()
        sets_by_largest = {max(places, key=pixels.__getitem__): places for places in sets}
        matches, best = layer.matches(outcome.fused, positions), sorted(sets_by_largest)[:depth]
        others = {}
        for kept in best:
            others[matches[kept].id] = [matches[place].id for place in sets_by_largest[kept] if place != kept]
        outcome = _ranked(outcome, positions[best], scores[best], [matches[kept] for kept in best])
        return replace(outcome, others=others)

    def _with_subset(self, outcome: Outcome, scope: Scope, depth: int) -> Outcome:
        """Also ranks a benchmark's subset among itself."""
        layer, files = self.collection.layer(outcome.query), self.collection.gallery
        subset = layer.scope(Scope(candidates=files.find(outcome.query.subset or ())))
        within = replace(scope, candidates=subset.candidates)
        positions, scores = next(layer.search([outcome.fused], [within], depth))
        names = files.names(layer.files(positions))
        return replace(
            outcome, first=replace(outcome.first, subset_ranking=names, subset_scores=scores.tolist())
        )


def _compared_at_first(depth: int) -> int:
    """Each result that is compared has to be decoded, so a short list looks less far."""
    return min(depth + min(depth + 20, SPARE), MAX_COMPARED)


def _ranked(outcome: Outcome, positions: Positions, scores: Vectors, matches: list[Match]) -> Outcome:
    boxes = {match.id: match.box for match in matches if match.box}
    stretches = {match.id: match.stretch for match in matches if match.stretch}
    first = Ranking(outcome.query.id, [match.id for match in matches], scores.tolist(), boxes=boxes or None)
    return replace(outcome, first=first, order=first.ranking, positions=positions, stretches=stretches)


def _scan_key(query: Query) -> tuple[object, ...]:
    """Equal for queries that can share a scan of the gallery."""
    return query.under, query.where, query.group_by, query.strict, query.distinct, query.traits.person

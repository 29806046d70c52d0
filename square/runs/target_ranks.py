"""Notes where each query's targets rank. Labels enter only here, after the ranking is made."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from square.data import Vectors
from square.datasets import Label
from square.gallery.scope import Scope
from square.pipeline import Outcome
from square.pipeline.collection import Collection
from square.query import Query
from square.regions.layer import PartLayer


@dataclass(frozen=True)
class TargetRankStage:
    labels: Mapping[str, Label]
    collection: Collection

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        # A target below the results that were kept takes a second scan, which whole files can share.
        below = [self._targets_below(outcome) for outcome in batch]
        of_files = [
            outcome
            for outcome, deep in zip(batch, below, strict=True)
            if deep and not self._has_parts(outcome)
        ]
        scans = self.collection.gallery.scan([outcome.fused for outcome in of_files])
        for outcome, deep_targets in zip(batch, below, strict=True):
            if outcome.query.id not in self.labels:
                yield outcome
                continue
            ranks = ranks_in(outcome.results, self.labels[outcome.query.id].targets)
            if deep_targets and self._has_parts(outcome):
                ranks |= self._ranks_by_parts(outcome, deep_targets)
            elif deep_targets:
                ranks |= self._ranks_of_files(outcome, deep_targets, next(scans))
            yield replace(outcome, first=replace(outcome.first, target_ranks=ranks))

    def _has_parts(self, outcome: Outcome) -> bool:
        return isinstance(self.collection.layer(outcome.query), PartLayer)

    def _ranks_of_files(self, outcome: Outcome, targets: list[str], scores: Vectors) -> dict[str, int]:
        gallery = self.collection.gallery
        scores[Scope.of(outcome.query, gallery).excluded] = -np.inf
        return {name: gallery.rank_of(outcome.fused, scores, gallery.positions[name]) for name in targets}

    def _ranks_by_parts(self, outcome: Outcome, targets: list[str]) -> dict[str, int]:
        """A file in which no person was found is never a result, so it ranks last."""
        files, layer = self.collection.gallery, self.collection.layer(outcome.query)
        positions, _ = next(layer.search([outcome.fused], [self.collection.scope(outcome.query)], len(files)))
        ranking = files.names(layer.files(positions))
        unranked = [name for name in targets if name not in ranking]
        last_ranks = {name: len(files) - place for place, name in enumerate(unranked)}
        return ranks_in(ranking, targets) | last_ranks

    def _targets_below(self, outcome: Outcome) -> list[str]:
        targets = rankable_targets(outcome.query, self.labels, self.collection.gallery.positions)
        return [name for name in targets if name not in outcome.order]


def rankable_targets(query: Query, labels: Mapping[str, Label], gallery: Container[str]) -> list[str]:
    """The targets that have a rank in the whole gallery. A query that ranks only a part of it has none."""
    is_narrowed = any((query.under, query.where, query.group_by, query.distinct, query.strict))
    if query.id not in labels or query.candidates is not None or is_narrowed:
        return []
    return [name for name in labels[query.id].targets if name in gallery and name not in query.exclude]


def ranks_in(ranking: Sequence[str], targets: Container[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(ranking, 1) if name in targets}

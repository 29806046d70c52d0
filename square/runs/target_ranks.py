"""Notes where each query's targets rank. Labels enter only here, after the ranking is made."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from square.datasets import Label
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.pipeline import Outcome
from square.query import Query


@dataclass(frozen=True)
class TargetRankStage:
    labels: Mapping[str, Label]
    gallery: Gallery

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        gallery = self.gallery
        # A target below the results that were kept takes a second scan.
        below = [self._targets_below(outcome) for outcome in batch]
        scans = gallery.scan([outcome.fused for outcome, deep in zip(batch, below, strict=True) if deep])
        for outcome, deep_targets in zip(batch, below, strict=True):
            if outcome.query.id not in self.labels:
                yield outcome
                continue
            ranks = ranks_in(outcome.results, self.labels[outcome.query.id].targets)
            if deep_targets:
                scores = next(scans)
                scores[Scope.of(outcome.query, gallery).excluded] = -np.inf
                for name in deep_targets:
                    ranks[name] = gallery.rank_of(outcome.fused, scores, gallery.positions[name])
            yield replace(outcome, first=replace(outcome.first, target_ranks=ranks))

    def _targets_below(self, outcome: Outcome) -> list[str]:
        targets = rankable_targets(outcome.query, self.labels, self.gallery.positions)
        return [name for name in targets if name not in outcome.order]


def rankable_targets(query: Query, labels: Mapping[str, Label], gallery: Collection[str]) -> list[str]:
    """The targets that have a rank in the whole gallery. A query that ranks only a part of it has none."""
    is_narrowed = any((query.under, query.where, query.group_by, query.distinct, query.strict))
    if query.id not in labels or query.candidates is not None or is_narrowed:
        return []
    return [name for name in labels[query.id].targets if name in gallery and name not in query.exclude]


def ranks_in(ranking: Sequence[str], targets: Collection[str]) -> dict[str, int]:
    return {name: rank for rank, name in enumerate(ranking, 1) if name in targets}

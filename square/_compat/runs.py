"""A run's own loops and plans, from before it went through the pipeline's stages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from square import defaults, pipeline
from square._compat.pipeline import Captions, Modernised, first_pass
from square.data import Ranking
from square.datasets import Label
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.gallery.scoring import Scorer
from square.item import Item
from square.mllms.base import Job
from square.mllms.client import Client
from square.mllms.cost import Cost
from square.mllms.prompts import Prompts
from square.pipeline import Outcome
from square.query import Query
from square.runs.collection import part_gallery
from square.runs.mllm_plan import MllmPlan
from square.runs.planning import _facts, caption_plan, rerank_plan
from square.runs.rows import Row, answer_status
from square.runs.state import RunState
from square.runs.target_ranks import TargetRankStage
from square.sqaf.evidence import Fusion
from square.store.embedder import Embedder

__all__ = ["answer_status", "caption_plan", "part_gallery", "rerank_plan"]


@dataclass(frozen=True)
class PartCollection:
    embedder: Embedder
    gallery: Gallery

    def scope(self, query: Query) -> Scope:
        return Scope.of(query, self.gallery)


def rank_queries(
    queries: Sequence[Query],
    captions: Captions,
    labels: Mapping[str, Label],
    fusion: Fusion | None,
    embedder: Embedder,
    gallery: Gallery,
) -> Iterator[Ranking]:
    found = list(first_pass(queries, captions, fusion, PartCollection(embedder, gallery), defaults.DEPTH))
    scorers, rankings = [each.scorer for each in found], [each.ranking for each in found]
    return with_target_ranks(queries, scorers, rankings, labels, gallery)


def with_target_ranks(
    queries: Sequence[Query],
    scorers: Sequence[Scorer],
    rankings: Sequence[Ranking],
    labels: Mapping[str, Label],
    gallery: Gallery,
) -> Iterator[Ranking]:
    outcomes = [
        Outcome(query, first=ranking, order=ranking.ranking, scorer=scorer)
        for query, scorer, ranking in zip(queries, scorers, rankings, strict=True)
    ]
    stage = TargetRankStage(labels, Modernised(SimpleNamespace(gallery=gallery)))
    return (outcome.first for outcome in stage(outcomes))


@dataclass(frozen=True)
class _JobsStage(pipeline.MllmStage):
    jobs: Callable[[Sequence[Query]], Iterable[Job[Any]]]

    def job(self, outcome: Outcome) -> Job[Any]:
        return next(iter(self.jobs([outcome.query])))

    def apply(self, outcome: Outcome, reply: Any) -> Outcome:
        return outcome


@dataclass(frozen=True)
class Plan:
    state: RunState
    client: Client | None
    stage: str
    settings: dict[str, Any]
    jobs: Callable[[Sequence[Query]], Iterable[Job[Any]]]
    row: Callable[[Query, Any], Row]
    options: dict[str, Any]
    redraw: bool = False
    label: str = ""
    fresh: bool = False
    stand_in: Callable[[Query, Item], Job[Any]] | None = None

    def count(self) -> int:
        return self.cost().calls

    def cost(self) -> Cost:
        return self._modern().cost()

    def export(self, path: Path, max_tokens: int | None = None) -> dict[Path, int]:
        return self._modern().export(path, max_tokens)

    def take(self, paths: Sequence[Path]) -> None:
        self._modern().import_answers(paths)

    def execute(self) -> None:
        self._modern().execute()

    def _modern(self) -> MllmPlan:
        return MllmPlan(
            self.state,
            self.stage,
            _JobsStage(self.client, self.jobs),
            self.settings,
            _facts(self.label, self.client, self.options, Prompts()),
            Outcome,
            lambda outcome: self.row(outcome.query, outcome.reply),
            self.redraw,
            self.fresh,
            self.stand_in,
        )


# What the plans that a run gives out have lost.


def count(self: MllmPlan) -> int:
    return self.cost().calls


def jobs(self: MllmPlan, queries: Sequence[Query]) -> Iterator[Job[Any]]:
    return (self.work.job(self.start(query)) for query in queries)


label = property(lambda self: self.facts["label"])
options = property(lambda self: self.facts["options"])

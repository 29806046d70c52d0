"""The functions of `square.pipeline` from before it had stages, and the assistant's methods."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL.Image import Image

from square import pipeline
from square.assistant import Assistant
from square.data import Ranking
from square.ebr.stage import Reranked, Reranking
from square.gallery.exact import Gallery, Positions
from square.gallery.scope import Scope
from square.gallery.scoring import Sample, Scorer
from square.index.hits import Hit
from square.item import Item
from square.mllms.base import Failure, Job
from square.mllms.client import Client
from square.pipeline import Outcome
from square.pipeline.collection import Collection as CurrentCollection
from square.pipeline.mllm_stages import run_jobs
from square.query import Caption, Query
from square.sqaf.captioning import Captioner
from square.sqaf.evidence import Evidence, Fusion
from square.store.embedder import Embedder
from square.system.progress import log

Captions = Mapping[str, Caption | None]
Warn = Callable[[str], None]


class Collection(Protocol):
    @property
    def embedder(self) -> Embedder: ...

    @property
    def gallery(self) -> Gallery: ...

    def scope(self, query: Query) -> Scope: ...


class Browsable(Collection, Protocol):
    def item(self, name: str) -> Item: ...

    def leaders(self, positions: Positions) -> list[int]: ...


class Modernised(CurrentCollection):
    """An old collection, which has only some of these members, as today's stages read one."""

    def __init__(self, old: Any) -> None:
        super().__init__(getattr(old, "embedder", None), old.gallery)  # type: ignore[arg-type]
        self.old = old

    def item(self, name: str) -> Item:
        return self.old.item(name)

    @property
    def selection(self) -> Any:
        return self.old.selection

    def scope(self, query: Query) -> Scope:
        return self.old.scope(query)

    def leaders(self, positions: Positions, layer: object = None) -> list[int]:
        return self.old.leaders(positions)

    def pixels(self, positions: Positions, layer: object) -> Any:
        return np.zeros(len(positions), np.int64)


def modernised(collection: Any) -> CurrentCollection:
    return collection if isinstance(collection, CurrentCollection) else Modernised(collection)


class FirstPass(NamedTuple):
    ranking: Ranking
    scorer: Scorer
    positions: Positions


def _through(outcomes: Iterable[Outcome], *stages: pipeline.Stage) -> Iterator[Outcome]:
    return (outcome.or_raise() for outcome in pipeline.run_stages(outcomes, stages))


def _started(queries: Sequence[Query], captions: Captions) -> list[Outcome]:
    return [Outcome(query, captions.get(query.id)) for query in queries]


def search(query: Query, collection: Browsable, top: int, fusion: Fusion | None, **stages: Any) -> Outcome:
    return next(search_each([query], collection, top, fusion, **stages))


def search_each(
    queries: Sequence[Query],
    collection: Any,
    top: int,
    fusion: Fusion | None,
    *,
    captioner: Captioner | Caption | None = None,
    reranking: Reranking | None = None,
    client: Client | None = None,
    distinct: bool = False,
    strict: bool = False,
) -> Iterator[Outcome]:
    collection = modernised(collection)
    stages: list[pipeline.Stage] = []
    if isinstance(captioner, Captioner):
        stages.append(pipeline.CaptionStage(client, captioner))
    stages.append(pipeline.FuseStage(collection, fusion))
    stages.append(pipeline.SearchStage(collection, max(top, reranking.topk if reranking else 0)))
    stages.append(pipeline.VerdictStage(collection))
    if reranking:
        stages.append(pipeline.RerankStage(client, reranking, lambda _, name: collection.item(name), True))
    given = captioner if isinstance(captioner, Caption) else None
    outcomes = [Outcome(replace(query, distinct=distinct, strict=strict), given) for query in queries]
    return _through(outcomes, *stages, pipeline.CutStage(collection, top))


def caption(
    queries: Sequence[Query], captioner: Captioner, client: Client | None
) -> Iterator[Caption | Failure]:
    return run_jobs(map(captioner.job, queries), client)


def caption_or_warn(query: Query, captioner: Captioner, client: Client | None, warn: Warn) -> Caption | None:
    (outcome,) = _through([Outcome.of(query)], pipeline.CaptionStage(client, captioner))
    for note in outcome.notes:
        warn(note)
    return outcome.caption


def first_pass(
    queries: Sequence[Query], captions: Captions, fusion: Fusion | None, collection: Any, depth: int
) -> Iterator[FirstPass]:
    collection = modernised(collection)
    stages = pipeline.FuseStage(collection, fusion), pipeline.SearchStage(collection, depth)
    for outcome in _through(_started(queries, captions), *stages):
        yield FirstPass(outcome.first, outcome.fused, outcome.positions)


def _fused(
    queries: Sequence[Query], captions: Captions, fusion: Any, embedder: Embedder, sample: Sample
) -> Iterator[Outcome]:
    collection = Modernised(SimpleNamespace(embedder=embedder, gallery=SimpleNamespace(sample=sample)))
    return _through(_started(queries, captions), pipeline.FuseStage(collection, fusion))


def fuse(
    queries: Sequence[Query], captions: Captions, fusion: Fusion | None, embedder: Embedder, sample: Sample
) -> list[Scorer]:
    return [outcome.fused for outcome in _fused(queries, captions, fusion, embedder, sample)]


def gather(
    queries: Sequence[Query], captions: Captions, fusion: Fusion, embedder: Embedder, sample: Sample
) -> list[Evidence]:
    outcomes = _fused(queries, captions, fusion, embedder, sample)
    return [outcome.evidence for outcome in outcomes if outcome.evidence]


def retrieve(
    queries: Sequence[Query], scorers: Sequence[Scorer], gallery: Gallery, depth: int
) -> Iterator[Ranking]:
    collection = Modernised(SimpleNamespace(gallery=gallery, scope=partial(Scope.of, gallery=gallery)))
    outcomes = [Outcome(query, scorer=scorer) for query, scorer in zip(queries, scorers, strict=True)]
    return (outcome.first for outcome in _through(outcomes, pipeline.SearchStage(collection, depth)))


def rerank_jobs(
    queries: Sequence[Query],
    captions: Captions,
    first: Mapping[str, Ranking],
    item: Callable[[Query, str], Item],
    reranker: Reranking,
) -> Iterator[Job[Reranked]]:
    stage = pipeline.RerankStage(None, reranker, item)
    return (stage.job(Outcome(query, captions.get(query.id), first[query.id])) for query in queries)


def rerank_or_warn(
    query: Query,
    written: Caption | None,
    first: Ranking,
    item: Callable[[str], Item],
    reranking: Reranking,
    client: Client | None,
    warn: Warn,
) -> tuple[list[str], dict[str, bool]]:
    stage = pipeline.RerankStage(client, reranking, lambda _, name: item(name))
    (outcome,) = _through([Outcome(query, written, first, first.ranking)], stage)
    for note in outcome.notes:
        warn(note)
    return outcome.order, outcome.fits


def assistant_caption(self: Assistant, query: Query, warn: Warn = log.warning) -> Caption | None:
    return caption_or_warn(query, self.captioner, self.client, warn) if self.captioner else None


def assistant_rerank(
    self: Assistant,
    query: Query,
    written: Caption | None,
    hits: Sequence[Hit],
    on_grid: Callable[[Query, str, Image], None] | None = None,
    warn: Warn = log.warning,
) -> list[Hit]:
    if self.topk is None or len(hits) < 2:
        return list(hits)
    by_id = {hit.id: hit for hit in hits}
    first = Ranking(query.id, list(by_id), [hit.score for hit in hits])
    reranking = replace(self.reranker, on_grid=on_grid)
    order, fits = rerank_or_warn(
        query, written, first, lambda name: Item(name, by_id[name].path), reranking, self.client, warn
    )
    return [replace(by_id[name], fits=fits.get(name)) for name in order]

"""caption -> first pass -> rerank. A folder search, the server, the demo and a run all come here.

Each step takes many queries. `search_each` takes them through all the steps, and a run records each in turn.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from more_itertools import chunked, map_reduce
from PIL.Image import Image

from square.data import Outcome, Ranking, Vectors
from square.ebr.stage import Reranked, Reranking
from square.errors import SquareError
from square.gallery.exact import Gallery, Positions
from square.gallery.scope import Scope, search_within
from square.gallery.scoring import Sample, Scorer
from square.item import Item
from square.mllms.base import Failure, Job, T
from square.mllms.client import Client
from square.query import Caption, Query
from square.sqaf.captioning import Captioner
from square.sqaf.evidence import Evidence, Fusion
from square.sqaf.feedback import with_feedback
from square.sqaf.fitting import fitting, standard
from square.store.embedder import Embedder

Captions = Mapping[str, Caption | None]
Warn = Callable[[str], None]

# Queries that are encoded and scanned together.
BATCH = 1024
# Results that do not fit are dropped from at least this many.
JUDGED = 200
# Copies are looked for this far below the last result, and among so many results at most.
SPARE, MAX_COMPARED = 20, 5000


class Collection(Protocol):
    """What is searched: a folder, or a part of a data set."""

    @property
    def embedder(self) -> Embedder: ...

    @property
    def gallery(self) -> Gallery: ...

    def scope(self, query: Query) -> Scope: ...


class Browsable(Collection, Protocol):
    def item(self, name: str) -> Item: ...

    def leaders(self, positions: Positions) -> list[int]:
        """For each place in a ranking, the place of the best result that it repeats, or its own."""


class FirstPass(NamedTuple):
    ranking: Ranking
    scorer: Scorer
    # Where the ranking's items are in the gallery.
    positions: Positions


def search(query: Query, collection: Browsable, top: int, fusion: Fusion | None, **stages: Any) -> Outcome:
    """One query, with the options of `search_each`."""
    return next(search_each([query], collection, top, fusion, **stages))


def search_each(
    queries: Sequence[Query],
    collection: Browsable,
    top: int,
    fusion: Fusion | None,
    *,
    captioner: Captioner | Caption | None = None,
    reranking: Reranking | None = None,
    client: Client | None = None,
    distinct: bool = False,
    strict: bool = False,
) -> Iterator[Outcome]:
    """Each query through every stage that is given. A caption may stand in for the captioner."""
    depth = max(top, reranking.topk if reranking else 0, JUDGED if strict else 0)
    for batch in chunked(queries, BATCH):
        notes: dict[str, list[str]] = {query.id: [] for query in batch}
        captions = {
            query.id: caption_or_warn(query, captioner, client, notes[query.id].append)
            if isinstance(captioner, Captioner)
            else captioner
            for query in batch
        }
        passes = first_pass(batch, captions, fusion, collection, 2 * depth + SPARE if distinct else depth)
        for query, found in zip(batch, passes, strict=True):
            found, others = _merged(query, found, collection, depth) if distinct else (found, {})
            outcome = _judged(query, captions[query.id], found, collection, reranking, client)
            outcome = replace(outcome, notes=notes[query.id] + outcome.notes, others=others)
            yield _cut(outcome, found, collection.gallery, top, strict)


def _merged(
    query: Query, found: FirstPass, collection: Browsable, depth: int
) -> tuple[FirstPass, dict[str, list[str]]]:
    """The first pass without its copies and burst frames, and those that each result stands for."""
    wanted = 2 * depth + SPARE
    while True:
        leaders = collection.leaders(found.positions)
        best = sorted(set(leaders))[:depth]
        if len(best) == depth or len(leaders) < wanted or wanted >= MAX_COMPARED:
            break
        wanted = min(4 * wanted, MAX_COMPARED)
        (found,) = _searched([query], [found.scorer], [collection.scope(query)], collection.gallery, wanted)
    names, scores = found.ranking.ranking, found.ranking.scores or []
    groups = map_reduce(range(len(names)), leaders.__getitem__, names.__getitem__)
    ranking = Ranking(query.id, [names[place] for place in best], [scores[place] for place in best])
    others = {names[place]: groups[place][1:] for place in best}
    return FirstPass(ranking, found.scorer, found.positions[best]), others


def _judged(
    query: Query,
    written: Caption | None,
    found: FirstPass,
    collection: Browsable,
    reranking: Reranking | None,
    client: Client | None,
) -> Outcome:
    """The final order of the whole first pass, and which results fit."""
    notes: list[str] = []
    grids: list[Image] = []
    verdicts: dict[str, bool] = {}
    first, order = found.ranking, found.ranking.ranking
    fits = dict(zip(order, _fitting(query, written, collection, found.positions), strict=False))
    if reranking:
        reranking = replace(reranking, on_grid=lambda query, suffix, grid: grids.append(grid))
        order, verdicts = rerank_or_warn(
            query, written, first, collection.item, reranking, client, notes.append
        )
        # The encoder is far the less strict, so its yes below an MLLM's no would mislead.
        fits = {name: fit for name, fit in fits.items() if not (fit and verdicts)} | verdicts
    outcome = Outcome(query, written, first, order, found.positions, [], fits, notes, grids)
    return replace(outcome, nothing_fits=bool(fits) and not any(fits.values()), judged=bool(verdicts))


def _cut(outcome: Outcome, found: FirstPass, gallery: Gallery, top: int, strict: bool) -> Outcome:
    """The results that are shown, with the parts of their scores."""
    order = [
        name for name in outcome.order if not strict or outcome.fits.get(name, not outcome.nothing_fits)
    ][:top]
    places = dict(zip(found.ranking.ranking, found.positions.tolist(), strict=True))
    positions = np.array([places[name] for name in order], np.intp)
    parts = found.scorer.explain(gallery.vectors(positions))
    terms = [{name: float(values[n]) for name, values in parts.items()} for n in range(len(order))]
    return replace(outcome, order=order, positions=positions, terms=terms)


def _fitting(
    query: Query, written: Caption | None, collection: Collection, positions: Positions
) -> list[bool]:
    """The encoder's verdict on each of these. Empty where it cannot judge."""
    embedder, gallery = collection.embedder, collection.gallery
    if not (asked := standard(query, written)) or not (calibration := embedder.calibration):
        return []
    (text,) = embedder.texts([asked[0]], gallery.sample.vectors)
    return fitting(gallery.vectors(positions) @ text, calibration, asked[1])


def caption(
    queries: Sequence[Query], captioner: Captioner, client: Client | None
) -> Iterator[Caption | Failure]:
    """An MLLM describes each query's wanted image."""
    return carry_out((captioner.job(query) for query in queries), client)


def caption_or_warn(query: Query, captioner: Captioner, client: Client | None, warn: Warn) -> Caption | None:
    (result,) = caption([query], captioner, client)
    if isinstance(result, Failure):
        warn(f"Searching without a caption: {result.reason}")
        return None
    return result if result.caption else None


def first_pass(
    queries: Sequence[Query], captions: Captions, fusion: Fusion | None, collection: Collection, depth: int
) -> Iterator[FirstPass]:
    """Each query's best `depth` items within its scope."""
    gallery = collection.gallery
    for batch in chunked(queries, BATCH):
        scopes = [collection.scope(query) for query in batch]
        scorers = fuse(batch, captions, fusion, collection.embedder, gallery.sample)
        yield from _searched(batch, scorers, scopes, gallery, depth)


def fuse(
    queries: Sequence[Query], captions: Captions, fusion: Fusion | None, embedder: Embedder, sample: Sample
) -> list[Scorer]:
    """SQAF: each query becomes one way to score the gallery. With no fusion, the encoder embeds it whole."""
    if fusion is None:
        scorers = [Scorer(vector[None]) for vector in embedder.queries(queries, sample.vectors)]
    else:
        scorers = [fusion(evidence) for evidence in gather(queries, captions, fusion, embedder, sample)]
    return [
        with_feedback(scorer, embedder.images(query.liked), embedder.images(query.unliked), sample)
        if query.liked or query.unliked
        else scorer
        for query, scorer in zip(queries, scorers, strict=True)
    ]


def gather(
    queries: Sequence[Query], captions: Captions, fusion: Fusion, embedder: Embedder, sample: Sample
) -> list[Evidence]:
    """Each query as vectors, encoded in batches."""
    width = sample.vectors.shape[1]
    known: dict[str, Vectors] = {}

    def embed(texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, embedder.texts(new, sample.vectors), strict=True))
        return np.array([known[text] for text in texts], np.float32).reshape(len(texts), width)

    embed([text for query in queries for text in fusion.texts(query, captions.get(query.id))])
    references = embedder.images([item for query in queries for item in query.references])
    images = np.split(references.reshape(-1, width), np.cumsum([len(query.references) for query in queries]))
    return [
        Evidence(query, captions.get(query.id), vectors, sample, embed)
        for query, vectors in zip(queries, images, strict=False)
    ]


def retrieve(
    queries: Sequence[Query], scorers: Sequence[Scorer], gallery: Gallery, depth: int
) -> Iterator[Ranking]:
    """The first pass with scorers that are ready, as when many weights are tried on the same vectors."""
    scopes = [Scope.of(query, gallery) for query in queries]
    return (found.ranking for found in _searched(queries, scorers, scopes, gallery, depth))


def _searched(
    queries: Sequence[Query], scorers: Sequence[Scorer], scopes: Sequence[Scope], gallery: Gallery, depth: int
) -> Iterator[FirstPass]:
    found = search_within(gallery, scorers, scopes, depth)
    for query, scorer, scope, (positions, scores) in zip(queries, scorers, scopes, found, strict=True):
        ranking = Ranking(query.id, gallery.names(positions), scores.tolist())
        if query.subset is not None:
            subset = replace(scope, candidates=gallery.find(query.subset))
            ((inner, scores),) = search_within(gallery, [scorer], [subset], depth)
            ranking = replace(ranking, subset_ranking=gallery.names(inner), subset_scores=scores.tolist())
        yield FirstPass(ranking, scorer, positions)


def rerank_jobs(
    queries: Sequence[Query],
    captions: Captions,
    first: Mapping[str, Ranking],
    item: Callable[[Query, str], Item],
    reranker: Reranking,
) -> Iterator[Job[Reranked]]:
    """EBR: each query's top K in a new order. The jobs can be counted or exported before `carry_out`."""
    for query in queries:
        yield reranker.job(query, captions.get(query.id), first[query.id], partial(item, query))


def rerank_or_warn(
    query: Query,
    written: Caption | None,
    first: Ranking,
    item: Callable[[str], Item],
    reranking: Reranking,
    client: Client | None,
    warn: Warn,
) -> tuple[list[str], dict[str, bool]]:
    """The new order, and the verdict on each candidate that was judged."""
    (result,) = carry_out([reranking.job(query, written, first, item)], client)
    if isinstance(result, Failure) or result.status == "unusable":
        reason = result.reason if isinstance(result, Failure) else "the model's answer held no ranking"
        warn(f"Keeping the first pass: {reason}")
        return first.ranking, {}
    order, fits = result.ranking.ranking, result.ranking.fits
    return order, {} if fits is None else {name: name in fits for name in order[: reranking.topk]}


def carry_out(jobs: Iterable[Job[T]], client: Client | None) -> Iterator[T | Failure]:
    """Each job's result. Jobs that ask nothing of an MLLM need no client."""
    if client:
        yield from client.run(jobs)
        return
    for job in jobs:
        if job.requests:
            raise SquareError("this stage asks an MLLM, and none was given")
        yield cast(T, job.finish([]))

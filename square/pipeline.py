"""caption -> retrieve -> rerank, on plain values. A folder search and a benchmark run both come here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from square.data import Caption, Item, Query, Ranking
from square.ebr.rerankers import Reranked, Reranker
from square.gallery.embedder import Embedder
from square.gallery.exact import Gallery
from square.mllms.base import Failure, Job
from square.mllms.client import Client
from square.scoring import Sample, Scorer
from square.sqaf.captioning import Captioner
from square.sqaf.evidence import Evidence, Fusion

Captions = Mapping[str, Caption | None]


def caption(queries: Sequence[Query], captioner: Captioner, client: Client) -> Iterator[Caption | Failure]:
    """An MLLM describes each query's wanted image."""
    return client.run(captioner.job(query) for query in queries)  # type: ignore[misc]


def fuse(
    queries: Sequence[Query], captions: Captions, fusion: Fusion, embedder: Embedder, sample: Sample
) -> list[Scorer]:
    """SQAF: each query's images, text and caption become one way to score the gallery."""
    return [fusion(evidence) for evidence in gather(queries, captions, fusion, embedder, sample)]


def gather(
    queries: Sequence[Query], captions: Captions, fusion: Fusion, embedder: Embedder, sample: Sample
) -> list[Evidence]:
    """Each query as vectors, encoded in batches."""
    texts = list(
        dict.fromkeys(text for query in queries for text in fusion.texts(query, captions.get(query.id)))
    )
    known = dict(zip(texts, embedder.texts(texts, sample.vectors), strict=True))

    def embed(wanted: Sequence[str]) -> np.ndarray:
        if new := [text for text in wanted if text not in known]:
            known.update(zip(new, embedder.texts(new, sample.vectors), strict=True))
        return np.array([known[text] for text in wanted], np.float32).reshape(-1, sample.vectors.shape[1])

    references = embedder.images([item for query in queries for item in query.references])
    references = references.reshape(-1, sample.vectors.shape[1])
    images = np.split(references, np.cumsum([len(query.references) for query in queries]))
    return [
        Evidence(query, captions.get(query.id), vectors, sample, embed)
        for query, vectors in zip(queries, images, strict=False)
    ]


def retrieve(
    queries: Sequence[Query], scorers: Sequence[Scorer], gallery: Gallery, depth: int
) -> Iterator[Ranking]:
    """The first pass: each query's best `depth` items."""
    spare = max((len(query.exclude) for query in queries), default=0)
    open_ended = [scorer for query, scorer in zip(queries, scorers, strict=True) if query.candidates is None]
    searched = gallery.search(open_ended, depth + spare)

    def among(scorer: Scorer, ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return gallery.order(scorer, np.array([gallery.positions[name] for name in ids], dtype=np.intp))

    def named(query: Query, positions: np.ndarray, scores: np.ndarray) -> tuple[list[str], list[float]]:
        kept = [n for n, position in enumerate(positions) if gallery.ids[position] not in query.exclude][
            :depth
        ]
        return [gallery.ids[position] for position in positions[kept]], scores[kept].tolist()

    for query, scorer in zip(queries, scorers, strict=True):
        found = next(searched) if query.candidates is None else among(scorer, query.candidates)
        subset = (None, None) if query.subset is None else named(query, *among(scorer, query.subset))
        yield Ranking(query.id, *named(query, *found), subset_ranking=subset[0], subset_scores=subset[1])


def rerank_jobs(
    queries: Sequence[Query],
    captions: Captions,
    first: Mapping[str, Ranking],
    item: Callable[[Query, str], Item],
    reranker: Reranker,
) -> Iterator[Job[Reranked]]:
    """EBR: an MLLM reorders each query's top K. `Client.run` carries the jobs out."""
    for query in queries:
        yield reranker.job(query, captions.get(query.id), first[query.id], partial(item, query))

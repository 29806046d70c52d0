"""The first pass over a whole data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from more_itertools import chunked

from square import defaults, pipeline
from square.data import Ranking
from square.datasets import Label, Part
from square.errors import SquareError
from square.gallery.exact import Gallery
from square.gallery.scope import Scope
from square.gallery.scoring import Scorer
from square.query import Query
from square.sqaf.evidence import Fusion
from square.store.embedder import Embedder
from square.store.given import GivenVectors
from square.system.progress import plural


def part_gallery(part: Part, embedder: Embedder) -> Gallery:
    """Embeds what the cache lacks. No image is ever left out in silence."""
    # Vectors that were computed elsewhere need no files.
    files = [] if isinstance(embedder, GivenVectors) else [item.path for item in part.items]
    errors = {path: "no such file" for path in files if not path.exists()}
    if not errors:
        embedded = embedder.embed(part.items)
        errors = {part.items[position].path: reason for position, reason in embedded.errors.items()}
    if errors:
        path, reason = next(iter(errors.items()))
        if not files:
            raise SquareError(f"{reason}; it lacks {plural(len(errors), 'image')} in all")
        raise SquareError(
            f"cannot read {plural(len(errors), 'image')}, first {path} ({reason}); "
            "`square check` lists them, and --skip-missing goes on without them"
        )
    return Gallery([item.id for item in part.items], embedder.store.matrix(), embedded.rows, embedded.keys)


@dataclass(frozen=True)
class PartCollection:
    """A part of a data set as the pipeline searches it."""

    embedder: Embedder
    gallery: Gallery

    def scope(self, query: Query) -> Scope:
        return Scope.of(query, self.gallery)


def rank_queries(
    queries: Sequence[Query],
    captions: pipeline.Captions,
    labels: Mapping[str, Label],
    fusion: Fusion | None,
    embedder: Embedder,
    gallery: Gallery,
) -> Iterator[Ranking]:
    collection = PartCollection(embedder, gallery)
    for batch in chunked(queries, pipeline.BATCH):
        rankings, scorers, _ = zip(
            *pipeline.first_pass(batch, captions, fusion, collection, defaults.DEPTH), strict=True
        )
        yield from with_target_ranks(batch, scorers, rankings, labels, gallery)


def with_target_ranks(
    queries: Sequence[Query],
    scorers: Sequence[Scorer],
    rankings: Sequence[Ranking],
    labels: Mapping[str, Label],
    gallery: Gallery,
) -> Iterator[Ranking]:
    """Labels enter only here, after the ranking is made. A target below the top takes a second scan."""

    def deeper(query: Query, ranking: Ranking) -> list[str]:
        targets = labels[query.id].targets if query.id in labels and query.candidates is None else ()
        return [
            t
            for t in targets
            if t not in ranking.ranking and t not in query.exclude and t in gallery.positions
        ]

    below = list(map(deeper, queries, rankings))
    scans = gallery.scan([scorer for scorer, targets in zip(scorers, below, strict=True) if targets])
    for query, scorer, ranking, targets in zip(queries, scorers, rankings, below, strict=True):
        if query.id not in labels:
            yield ranking
            continue
        ranks = {name: n for n, name in enumerate(ranking.ranking, 1) if name in labels[query.id].targets}
        if targets:
            scores = next(scans)
            scores[[gallery.positions[name] for name in query.exclude if name in gallery.positions]] = -float(
                "inf"
            )
            ranks |= {name: gallery.rank_of(scorer, scores, gallery.positions[name]) for name in targets}
        yield replace(ranking, target_ranks=ranks)

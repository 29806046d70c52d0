"""SQAF: turns each query into vectors, and those into one way to score the gallery."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from square.data import Vectors
from square.errors import SquareError
from square.gallery.scoring import Scorer
from square.item import Item
from square.pipeline.collection import Collection
from square.pipeline.driver import for_each
from square.pipeline.outcome import Outcome
from square.query import Query
from square.regions.layer import PartLayer
from square.sqaf.baselines import OnePart
from square.sqaf.evidence import Evidence, Fusion
from square.sqaf.feedback import with_feedback


class BatchEncoder:
    """Encodes a whole batch's inputs in one go, and then hands each query its own vectors."""

    def __init__(self, encode: Callable[[list[Any]], Vectors], width: int) -> None:
        self._encode, self._width = encode, width
        self._known: dict[Hashable, Vectors] = {}

    def __call__(self, inputs: Sequence[Hashable]) -> Vectors:
        if new := [given for given in dict.fromkeys(inputs) if given not in self._known]:
            self._known.update(zip(new, self._encode(new), strict=True))
        vectors = np.array([self._known[given] for given in inputs], np.float32)
        return vectors.reshape(len(inputs), self._width)

    def prefetch(self, inputs: Sequence[Hashable]) -> None:
        # The query that is at fault meets the error again when it asks for its own.
        with suppress(SquareError):
            self(inputs)


@dataclass(frozen=True)
class FuseStage:
    collection: Collection
    # None where the encoder embeds a picture and a text together.
    fusion: Fusion | None

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        embedder, pictures = self.collection.embedder, self.collection.gallery.sample.vectors
        width = pictures.shape[1]
        images = BatchEncoder(embedder.images, width)
        texts = BatchEncoder(partial(embedder.texts, images=pictures), width)
        whole_queries = BatchEncoder(partial(embedder.queries, images=pictures), width)
        if self.fusion is None:
            whole_queries.prefetch([outcome.query for outcome in batch])
        else:
            images.prefetch([item for outcome in batch for item in outcome.query.pictures])
            texts.prefetch([text for outcome in batch for text in _texts(self.fusion, outcome)])

        def fuse(outcome: Outcome) -> Outcome:
            query = outcome.query
            layer = self.collection.layer(query)
            sample = layer.gallery.sample
            if self.fusion is None:
                evidence, scorer = None, Scorer(whole_queries([query]))
            else:
                # Encodes what the prefetch missed, and raises if the fusion refuses the query.
                texts(self.fusion.texts(query, outcome.caption))
                borrowed = {respect: images([item])[0] for respect, item in query.borrowed.items()}
                references = images(query.references)
                evidence = Evidence(
                    query, outcome.caption, references, sample, texts, borrowed, layer.has_regions
                )
                scorer = self.fusion(evidence)
                if isinstance(self.fusion, OnePart) and not self.fusion.has_part(query, outcome.caption):
                    outcome = outcome.with_note(self.fusion.note("this query"))
            liked = self._as_matched(query.liked, images(query.liked), query, scorer)
            unliked = self._as_matched(query.unliked, images(query.unliked), query, scorer)
            scorer = with_feedback(scorer, liked, unliked, sample)
            return replace(outcome, evidence=evidence, scorer=scorer)

        return for_each(fuse, batch)

    def _as_matched(self, marked: Sequence[Item], vectors: Vectors, query: Query, scorer: Scorer) -> Vectors:
        """A result that is marked with no box stands for the region of it that the query matches."""
        layer = self.collection.layer(query)
        for place, item in enumerate(marked):
            if isinstance(layer, PartLayer) and not item.view.box:
                files = self.collection.positions_of(item)
                best = layer.best_vector(scorer, (files[0], item.view.time)) if files else None
                vectors[place] = vectors[place] if best is None else best
        return vectors


def _texts(fusion: Fusion, outcome: Outcome) -> Sequence[str]:
    """The texts that the fusion will ask for; none for a query that it refuses."""
    try:
        return fusion.texts(outcome.query, outcome.caption)
    except SquareError:
        return []

"""The labelled sets as vectors, ready to be scored by any fusion many times over."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np
from harness import REPO, SETS

from square import defaults, pipeline
from square.datasets import Source, load_dataset
from square.evaluation import evaluate
from square.query import Caption
from square.runs.retrieving import part_gallery
from square.sqaf.captioning import caption_from_row, read_caption_rows
from square.sqaf.default import Default
from square.sqaf.evidence import Fusion
from square.store import open_embedder
from square.store.embedder import Embedder
from square.system.cache import cache_dir

FREE_FORM = ("shoes", "scenes", "walkers composed", "walkers text")
TEMPLATED = ("clothing", "grocery", "recolour")
CACHE = cache_dir(os.environ.get("SQUARE_CACHE") or REPO / "cache")


@cache
def embedder(encoder: str = defaults.ENCODER, precision: str = "int8") -> Embedder:
    return open_embedder(encoder, precision, CACHE)


class LabelledSet:
    """`name` is a set, or a set and one of its groups."""

    def __init__(
        self, name: str, encoder: str = defaults.ENCODER, limit: int | None = None, precision: str = "int8"
    ) -> None:
        self.name, self.embedder = name, embedder(encoder, precision)
        folder, _, group = name.partition(" ")
        self.dataset = load_dataset(Source(str(SETS / folder), limit=limit), CACHE)
        (part,) = self.dataset.parts
        self.queries = [q for q in part.queries if not group or group in self.dataset.labels[q.id].groups]
        self.gallery = part_gallery(part, self.embedder)
        self.evidence = pipeline.gather(self.queries, {}, Default(), self.embedder, self.gallery.sample)
        self.captions: Mapping[str, Caption | None] = {}
        if (path := SETS / folder / "captions.jsonl").exists():
            self.captions = {key: caption_from_row(row) for key, row in read_caption_rows(path).items()}
        self._known: dict[tuple[Fusion, bool, str], np.ndarray] = {}

    def precisions(self, fusion: Fusion, captioned: bool = False, half: str | None = None) -> np.ndarray:
        """Each query's AP@10, in percent. `half` is `even` or `odd`, by the queries' order."""
        if half is None:
            return np.concatenate([self.precisions(fusion, captioned, one) for one in ("even", "odd")])
        if (fusion, captioned, half) not in self._known:
            given = self.captions if captioned else {}
            evidence = self.evidence[half == "odd" :: 2]
            queries = [one.query for one in evidence]
            scorers = [fusion(replace(one, written=given.get(one.query.id))) for one in evidence]
            rankings = {one.id: one for one in pipeline.retrieve(queries, scorers, self.gallery, 10)}
            dataset = replace(self.dataset, parts=[replace(self.dataset.parts[0], queries=queries)]).trimmed()
            scores = evaluate(dataset, rankings).per_query["mAP@10"]
            self._known[fusion, captioned, half] = np.array([scores[query.id] for query in queries])
        return self._known[fusion, captioned, half]

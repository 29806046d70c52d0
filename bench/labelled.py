"""The labelled sets as vectors, ready to be scored by any fusion many times over."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import CACHE_FOLDER, SETS

from square import defaults
from square.data import Ranking
from square.datasets import Source, load_dataset
from square.datasets.base import Label
from square.evaluation import evaluate
from square.pipeline import FocusStage, FuseStage, Outcome, SearchStage, run_stages
from square.query import Caption, Query
from square.regions.options import NO_REGIONS, RegionOptions
from square.runs.collection import PartCollection
from square.sqaf.captioning import caption_from_row, read_caption_rows
from square.sqaf.evidence import Evidence, Fusion
from square.sqaf.linear import Sum
from square.store import open_embedder
from square.store.embedder import Embedder
from square.system.cache import cache_dir

FREE_FORM = ("shoes", "scenes", "walkers composed", "walkers text")
TEMPLATED = ("clothing", "grocery", "recolour")
CACHE = cache_dir(CACHE_FOLDER)
WORDING = Path(__file__).with_name("wording")


@cache
def embedder(encoder: str = defaults.ENCODER, precision: str = "int8") -> Embedder:
    return open_embedder(encoder, precision, CACHE)


@cache
def tags(name: str) -> dict[str, set[str]]:
    """The model-labelled tags of a set's pictures."""
    lines = map(str.split, (WORDING / f"{name}.txt").read_text().splitlines())
    return {file: set(rest) for file, *rest in lines}


def has_tags(name: str, wanted: list[str]) -> list[str]:
    """The pictures with all these tags. A tag that starts with ! must be absent."""
    absent = {tag.removeprefix("!") for tag in wanted if tag.startswith("!")}
    present = {tag for tag in wanted if not tag.startswith("!")}
    return [file for file, has in tags(name).items() if has >= present and has.isdisjoint(absent)]


class Case(NamedTuple):
    query: Query
    targets: Iterable[str]
    group: str
    # Weights are chosen on the even cases. All wordings of one request are in the same half.
    is_odd: bool


class LabelledSet:
    """`name` is a set, or a set and one of its groups."""

    def __init__(
        self,
        name: str,
        encoder: str = defaults.ENCODER,
        limit: int | None = None,
        precision: str = "int8",
        sets: Path = SETS,
        regions: RegionOptions = NO_REGIONS,
    ) -> None:
        self.name, self.embedder = name, embedder(encoder, precision)
        folder, _, group = name.partition(" ")
        self.dataset = load_dataset(Source(str(sets / folder), limit=limit), CACHE)
        (part,), labels = self.dataset.parts, self.dataset.labels
        self.queries = [query for query in part.queries if not group or group in labels[query.id].groups]
        self.is_odd = np.arange(len(self.queries)) % 2 == 1
        self.collection = PartCollection(part, self.embedder, regions)
        self.gallery = self.collection.gallery
        self.captions: Mapping[str, Caption | None] = {}
        if (path := sets / folder / "captions.jsonl").exists():
            self.captions = {key: caption_from_row(row) for key, row in read_caption_rows(path).items()}

    def asking(self, name: str, cases: list[Case]) -> "LabelledSet":
        """Other queries of the same pictures."""
        other = copy(self)
        other.name, other.captions = name, {}
        other.queries = [replace(case.query, id=str(number)) for number, case in enumerate(cases)]
        other.is_odd = np.array([case.is_odd for case in cases])
        labels = {str(number): Label(tuple(case.targets), (case.group,)) for number, case in enumerate(cases)}
        other.dataset = replace(self.dataset, labels=labels)
        return other

    def query(self, reference: str, text: str) -> Query:
        return Query("", (self.collection.item(reference),), text, exclude=frozenset([reference]))

    @property
    def groups(self) -> np.ndarray:
        return np.array([self.dataset.labels[query.id].groups[0] for query in self.queries])

    @property
    def evidence(self) -> list[Evidence]:
        outcomes = run_stages(map(Outcome, self.queries), [FuseStage(self.collection, Sum())])
        return [outcome.evidence for outcome in outcomes]

    def rankings(self, fusion: Fusion, queries: list[Query], captioned: bool = False) -> dict[str, Ranking]:
        captions, collection = self.captions if captioned else {}, self.collection
        stages = [FocusStage(collection), FuseStage(collection, fusion), SearchStage(collection, 10)]
        outcomes = run_stages((Outcome(query, captions.get(query.id)) for query in queries), stages)
        return {outcome.query.id: outcome.or_raise().first for outcome in outcomes}

    def precisions(self, fusion: Fusion, captioned: bool = False, only_even: bool = False) -> np.ndarray:
        """Each query's AP@10, in percent."""
        queries = [
            query for query, odd in zip(self.queries, self.is_odd, strict=True) if not (odd and only_even)
        ]
        rankings = self.rankings(fusion, queries, captioned)
        dataset = replace(self.dataset, parts=[replace(self.dataset.parts[0], queries=queries)]).trimmed()
        scores = evaluate(dataset, rankings).per_query["mAP@10"]
        return np.array([scores[query.id] for query in queries])

"""Describes each query of a run for the report: its results in each stage, and how it fared."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any

from square.data import Ranking
from square.datasets import Dataset
from square.evaluation import Scores, evaluate
from square.evaluation.metrics import best_rank, with_metrics
from square.item import Box, Item
from square.query import Caption, Query
from square.runs.run import Run
from square.runs.state import Status

# How many results and how many targets are shown.
TOP, TARGETS = 10, 3
# A longer text or caption is cut.
MAX_CHARACTERS = 2000


class Verdict(StrEnum):
    """How a query fared. A query may have several, and the page filters by them."""

    DISAGREE = auto()
    HELPED = auto()
    HURT = auto()
    FOUND = auto()
    MISSED = auto()
    # Those two are about the last stage, or about run B. These are about run A.
    FOUND_FIRST = auto()
    MISSED_FIRST = auto()
    UNANSWERED = auto()
    UNCAPTIONED = auto()


class Matched(Item):
    """A result that matched in a region. Its box is drawn on it, where a reference is cut down to its box."""

    @staticmethod
    def of(item: Item, box: Box | None) -> Item:
        return Matched(item.id, item.path, replace(item.view, box=box)) if box else item


@dataclass(frozen=True)
class Case:
    query: Query
    # Its part's gallery, by id.
    items: Mapping[str, Item]
    groups: list[str]
    outcomes: list[Verdict]
    # What the page needs apart from pictures.
    facts: dict[str, Any]
    # The ids in each stage's row, and the targets that are shown.
    rows: list[list[str]]
    targets: list[str]
    # For each stage, the regions in which its results matched.
    boxes: Sequence[Mapping[str, Box]] = ()

    @property
    def results(self) -> list[list[Item]]:
        """The items of each stage's row."""
        stages = zip(self.rows, self.boxes or [{}] * len(self.rows), strict=True)
        return [[Matched.of(self.items[name], boxes.get(name)) for name in row] for row, boxes in stages]

    @property
    def pictures(self) -> list[Item]:
        results = [item for row in self.results for item in row]
        return [*self.query.references, *results, *(self.items[name] for name in self.targets)]


def find_cases(
    run: Run,
    rankings: Mapping[str, Mapping[str, Ranking]],
    scores: Sequence[Scores],
    other: Run | None = None,
) -> list[Case]:
    """`rankings` and `scores` hold the run's current stages in order, or its last one and `other`'s."""
    dataset, runs = run.dataset, [run, other] if other else [run]
    captions = run.captions(used=True)
    other_captions = other.captions(used=True) if other else {}
    failures = _failures(runs)
    metric = precision_metric(dataset)
    scored = with_metrics(dataset, [metric])
    precisions = [evaluate(scored, stage).per_query.get(metric, {}) for stage in rankings.values()]
    cases = []
    for part in dataset.parts:
        items = {item.id: item for item in part.items}
        part_group = [part.name] if len(dataset.parts) > 1 else []
        for query in part.queries:
            label = dataset.labels.get(query.id)
            targets, groups = (label.targets, label.groups) if label else ((), ())
            rows = [stage[query.id].ranking[:TOP] for stage in rankings.values()]
            ranks = [best_rank(stage[query.id], targets) for stage in rankings.values()]
            outcomes = _verdicts(query.id, scores, ranks) if label else []
            changed = Verdict.HELPED in outcomes or Verdict.HURT in outcomes
            first_results_differ = rows[0][:1] != rows[-1][:1]
            if other and (changed if label else first_results_differ):
                outcomes.insert(0, Verdict.DISAGREE)
            if other and label:
                outcomes.append(
                    Verdict.FOUND_FIRST if (ranks[0] or math.inf) <= TOP else Verdict.MISSED_FIRST
                )
            outcomes += [verdict for verdict, ids in failures.items() if query.id in ids]
            facts = _texts(query, captions.get(query.id), other_captions.get(query.id)) | {
                "precisions": [round(found[query.id], 1) for found in precisions if query.id in found],
                "ranks": ranks if label else None,
                "targetCount": len(targets),
                "marked": [[n for n, name in enumerate(row) if name in targets] for row in rows],
            }
            shown_targets = [name for name in targets if name in items][:TARGETS]
            boxes = [stage[query.id].boxes or {} for stage in rankings.values()]
            all_groups = [*part_group, *groups]
            cases.append(Case(query, items, all_groups, outcomes, facts, rows, shown_targets, boxes))
    return cases


def _failures(runs: Sequence[Run]) -> dict[Verdict, set[str]]:
    """The queries for which an MLLM gave no usable answer."""
    reranked = [run for run in runs if run.status("rerank") == Status.CURRENT]
    return {
        Verdict.UNANSWERED: {key for run in reranked for key in run.unanswered("rerank")},
        Verdict.UNCAPTIONED: {key for run in runs for key in run.unanswered("retrieve")},
    }


def _texts(query: Query, caption: Caption | None, other_caption: Caption | None) -> dict[str, Any]:
    return {
        "id": query.id,
        "text": _cut(query.text),
        "avoid": list(map(_cut, query.avoid)),
        "caption": _cut(caption.caption) if caption else "",
        "referenceCaption": _cut(caption.reference_caption) if caption else "",
        "otherCaption": _cut(other_caption.caption) if other_caption else "",
    }


def precision_metric(dataset: Dataset) -> str:
    return dataset.protocol.headline if dataset.protocol.headline.startswith("mAP") else f"mAP@{TOP}"


def _verdicts(query_id: str, scores: Sequence[Scores], ranks: list[int | None]) -> list[Verdict]:
    """Compares the last stage with the first, by the headline metric and then by the best target's rank."""

    def merit(stage: int) -> tuple[float, float]:
        headline = scores[stage].per_query.get(scores[stage].headline, {}).get(query_id, 0.0)
        return round(headline, 9), -(ranks[stage] or math.inf)

    found = Verdict.FOUND if (ranks[-1] or math.inf) <= TOP else Verdict.MISSED
    if merit(-1) == merit(0):
        return [found]
    return [Verdict.HELPED if merit(-1) > merit(0) else Verdict.HURT, found]


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…"


def totals(cases: Sequence[Case]) -> list[tuple[str | None, str, int]]:
    """How many cases each group has of each outcome. None is all groups."""
    kinds = Counter(
        (group, kind) for case in cases for group in {None, *case.groups} for kind in ("all", *case.outcomes)
    )
    return [(*key, count) for key, count in kinds.items()]

"""A run's queries as the report shows them: what became of each, and as many as fit."""

import base64
import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from more_itertools import chunked, roundrobin

from square.data import Ranking, tie_key
from square.datasets import Dataset
from square.errors import ImageError
from square.evaluation import Scores, evaluate
from square.evaluation.results import Evaluated
from square.item import Item
from square.pictures.images import thumbnail
from square.query import Query
from square.system.progress import bar, readable

TOP = 10
TARGETS = 3
SIDE = 160
# Of a query's text or caption.
MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Case:
    query: Query
    # Its part's gallery, by id.
    items: Mapping[str, Item]
    groups: list[str]
    outcomes: list[str]
    # What the page needs apart from pictures.
    facts: dict[str, Any]
    # The ids in each stage's row, and the targets that are shown.
    rows: list[list[str]]
    targets: list[str]

    @property
    def pictures(self) -> list[Item]:
        names = [name for row in (*self.rows, self.targets) for name in row]
        return [*self.query.references, *(self.items[name] for name in names)]


def find_cases(
    run: Evaluated,
    rankings: Mapping[str, Mapping[str, Ranking]],
    scores: Sequence[Scores],
    other: Evaluated | None = None,
) -> list[Case]:
    """`rankings` and `scores` hold the run's current stages in order, or its last one and `other`'s."""
    dataset, runs = run.dataset, [run, other] if other else [run]
    captions, other_captions = run.captions(used=True), other.captions(used=True) if other else {}
    reranked = [one for one in runs if one.status("rerank") == "current"]
    failed = {
        "unanswered": {key for one in reranked for key in one.unanswered("rerank")},
        "uncaptioned": {key for one in runs for key in one.unanswered("retrieve")},
    }
    metric = precision_metric(dataset)
    scored = replace(dataset, protocol=replace(dataset.protocol, metrics=(metric,), summary=()))
    precisions = [evaluate(scored, ranked).per_query.get(metric, {}) for ranked in rankings.values()]
    cases = []
    for part in dataset.parts:
        items = {item.id: item for item in part.items}
        for query in part.queries:
            label, written = dataset.labels.get(query.id), captions.get(query.id)
            targets = label.targets if label else ()
            stages = [stage[query.id] for stage in rankings.values()]
            ranks = [_best_rank(ranking, targets) for ranking in stages]
            outcomes = []
            if label:
                headline = [s.per_query.get(s.headline, {}).get(query.id, 0.0) for s in scores]
                outcomes = _outcomes(headline, ranks)
            rows = [ranking.ranking[:TOP] for ranking in stages]
            if other and ({"helped", "hurt"} & set(outcomes) if label else rows[0][:1] != rows[1][:1]):
                outcomes.insert(0, "disagree")
            outcomes += [kind for kind, ids in failed.items() if query.id in ids]
            second = other_captions.get(query.id)
            facts = {
                "id": query.id,
                "text": _cut(query.text),
                "avoid": list(map(_cut, query.avoid)),
                "caption": _cut(written.caption) if written else "",
                "referenceCaption": _cut(written.reference_caption) if written else "",
                "otherCaption": _cut(second.caption) if second else "",
                "precisions": [round(found[query.id], 1) for found in precisions if query.id in found],
                "ranks": ranks if label else None,
                "targetCount": len(targets),
                "marked": [[n for n, name in enumerate(row) if name in targets] for row in rows],
            }
            groups = [part.name] if len(dataset.parts) > 1 else []
            groups += label.groups if label else ()
            some = [name for name in targets if name in items][:TARGETS]
            cases.append(Case(query, items, groups, outcomes, facts, rows, some))
    return cases


def precision_metric(dataset: Dataset) -> str:
    return dataset.protocol.headline if dataset.protocol.headline.startswith("mAP") else f"mAP@{TOP}"


def _best_rank(ranking: Ranking, targets: Sequence[str]) -> int | None:
    listed = [rank for rank, name in enumerate(ranking.ranking, 1) if name in targets]
    return min(listed or (ranking.target_ranks or {}).values(), default=None)


def _outcomes(headline: list[float], ranks: list[int | None]) -> list[str]:
    # R@1 alone would not see a target rise from tenth to second.
    merits = [(round(score, 9), 1 / rank if rank else 0) for score, rank in zip(headline, ranks, strict=True)]
    change = [] if merits[0] == merits[-1] else ["helped" if merits[-1] > merits[0] else "hurt"]
    return [*change, "found" if ranks[-1] and ranks[-1] <= TOP else "missed"]


def _cut(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…"


def pack(cases: Sequence[Case], budget: int) -> dict[str, Any]:
    """The cases that fit in `budget` bytes, in the data set's order. Each picture is held once."""
    numbers: dict[Item, int] = {}
    pictures: list[list[str]] = []
    records = {}

    def numbered(items: Sequence[Item]) -> list[int]:
        return [numbers[item] for item in items]

    with bar("drawing", len(cases), "query") as progress:
        for case, fresh in _drawn(_in_turns(cases)):
            for item in fresh:
                numbers[item] = len(numbers)
            record = {
                **case.facts,
                "groups": case.groups,
                "outcomes": case.outcomes,
                "references": numbered(case.query.references),
                "targets": numbered([case.items[name] for name in case.targets]),
                "rows": [numbered([case.items[name] for name in row]) for row in case.rows],
            }
            added = [[readable(item.id), data] for item, data in fresh.items()]
            budget -= len(script_json([record, added]))
            if budget < 0:
                break
            pictures += added
            records[case.query.id] = record
            progress.update()
    return {"cases": [records[c.query.id] for c in cases if c.query.id in records], "pictures": pictures}


def totals(cases: Sequence[Case]) -> list[tuple[str | None, str, int]]:
    """How many cases each group has of each outcome. None is all groups."""
    kinds = Counter(
        (group, kind) for case in cases for group in {None, *case.groups} for kind in ("all", *case.outcomes)
    )
    return [(*key, count) for key, count in kinds.items()]


def _in_turns(cases: Sequence[Case]) -> Iterator[Case]:
    """Each kind of case takes turns, so that a sample holds the rare kinds too."""
    kinds = defaultdict(list)
    for case in sorted(cases, key=lambda case: tie_key(case.query.id)):
        kinds[(*case.groups[:1], *case.outcomes)].append(case)
    return roundrobin(*kinds.values())


def _drawn(cases: Iterator[Case]) -> Iterator[tuple[Case, dict[Item, str]]]:
    """Each case with those of its pictures that no earlier one had."""
    seen: set[Item] = set()
    with ThreadPoolExecutor(4) as pool:
        for group in chunked(cases, 8):
            waiting = []
            for case in group:
                fresh = [item for item in dict.fromkeys(case.pictures) if item not in seen]
                seen.update(fresh)
                waiting.append((case, zip(fresh, pool.map(_webp, fresh), strict=True)))
            yield from ((case, dict(drawn)) for case, drawn in waiting)


def _webp(item: Item) -> str:
    buffer = io.BytesIO()
    try:
        thumbnail(item.path, item.view, SIDE).save(buffer, "WEBP", quality=60, method=2)
    except ImageError:
        return ""
    return base64.b64encode(buffer.getvalue()).decode()


def script_json(value: Any) -> str:
    """JSON in which no text can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")

"""The metrics, with each benchmark's computed as its authors do. All are in percent."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from square.data import Ranking
from square.datasets.base import Dataset, Label, Protocol
from square.errors import SquareError
from square.evaluation.names import WITH_CUT_OFF, Metrics, cut_off, parse_metrics, require_applicable
from square.query import Query
from square.system.progress import plural


@dataclass(frozen=True)
class Scores:
    # Over several parts, the unweighted average of the parts. Empty where no query is labelled.
    overall: dict[str, float]
    # By part, group or aspect.
    groups: dict[str, dict[str, float]]
    # By metric, then query id. Only labelled queries.
    per_query: dict[str, dict[str, float]]
    headline: str

    def only(self, metrics: Sequence[str]) -> "Scores":
        return Scores(
            {name: self.overall[name] for name in metrics},
            {group: {name: found[name] for name in metrics} for group, found in self.groups.items()},
            {name: self.per_query[name] for name in metrics},
            self.headline if self.headline in metrics else metrics[0],
        )


@dataclass(frozen=True)
class _Ranks:
    """The 1-based ranks of a query's targets. A target that is not here ranks below `depth`."""

    ranks: Mapping[str, int]
    depth: float


def evaluate(dataset: Dataset, rankings: Mapping[str, Ranking], metrics: Metrics = None) -> Scores:
    """Scores the labelled queries, by default on the data set's own metrics.

    Where a ranking is too short for one of those, it is left out. For one of `metrics`, that is an error.
    """
    chosen = parse_metrics(metrics)
    if not chosen or not dataset.labels:
        return _evaluate(dataset, rankings)
    require_applicable([dataset.protocol], chosen)
    summary = dataset.protocol.summary if "Avg" in chosen else ()
    computed = tuple(name for name in (*chosen, *summary) if name != "Avg")
    protocol = replace(dataset.protocol, metrics=computed, summary=summary)
    scores = _evaluate(replace(dataset, protocol=protocol), rankings)
    if unknown := [name for name in computed if name not in scores.overall]:
        raise SquareError(_too_deep(unknown[0], rankings.values()))
    return scores.only(chosen)


def _too_deep(metric: str, rankings: Iterable[Ranking]) -> str:
    kind = metric.partition("@")[0]
    lists = [found.subset_ranking if kind == "Rsubset" else found.ranking for found in rankings]
    shortest = min(len(ids or ()) for ids in lists)
    fix = f"; ask for {kind}@{shortest} at most" if shortest and kind in WITH_CUT_OFF else ""
    return f"{metric} goes deeper than the shortest ranking, which has {plural(shortest, 'result')}{fix}"


def _evaluate(dataset: Dataset, rankings: Mapping[str, Ranking]) -> Scores:
    if lacking := [key for key in dataset.labels if key not in rankings]:
        raise SquareError(
            f"{len(lacking):,} of {len(dataset.labels):,} queries have no ranking, first {lacking[0]!r}"
        )
    protocol = dataset.protocol
    values: dict[str, dict[str, float]] = {metric: {} for metric in protocol.metrics}
    parts: dict[str, list[str]] = defaultdict(list)
    groups: dict[str, list[str]] = defaultdict(list)
    for part in dataset.parts:
        for query in part.queries:
            if (label := dataset.labels.get(query.id)) is None:
                continue
            whole, subset = _target_ranks(query, label, rankings[query.id], len(part.items))
            for metric in protocol.metrics:
                value = _score(metric, label, subset if metric.startswith("Rsubset") else whole)
                if value is not None:
                    values[metric][query.id] = 100 * value
            parts[part.name].append(query.id)
            for group in label.groups:
                groups[group].append(query.id)
    # A metric is kept only if every labelled query has it.
    values = {name: found for name, found in values.items() if found and len(found) == len(dataset.labels)}
    if protocol.summary and values.keys() >= set(protocol.summary):
        values["Avg"] = {key: fmean(values[m][key] for m in protocol.summary) for key in dataset.labels}

    def means(keys: list[str]) -> dict[str, float]:
        return {metric: fmean(found[key] for key in keys) for metric, found in values.items()}

    by_part = {name: means(keys) for name, keys in parts.items()}
    overall = {metric: fmean(part[metric] for part in by_part.values()) for metric in values}
    by_group = dict(by_part) if len(by_part) > 1 else {}
    by_group |= {name: means(groups[name]) for name in sorted(groups)}
    headline = protocol.headline if protocol.headline in values else next(iter(values), protocol.headline)
    return Scores(overall, by_group, values, headline)


def with_metrics(dataset: Dataset, metrics: Iterable[str]) -> Dataset:
    """The data set, to be scored on these metrics in place of its own."""
    return replace(dataset, protocol=replace(dataset.protocol, metrics=tuple(metrics), summary=()))


def metric_names(protocol: Protocol) -> list[str]:
    """Every metric that `evaluate` may give under this protocol."""
    return [*protocol.metrics, "Avg"] if protocol.summary else list(protocol.metrics)


def best_rank(ranking: Ranking, targets: Collection[str]) -> int | None:
    """The 1-based rank of the first target, in the list or below it. None if it has no known rank."""
    listed = [rank for rank, name in enumerate(ranking.ranking, 1) if name in targets]
    return min(listed or (ranking.target_ranks or {}).values(), default=None)


def _target_ranks(query: Query, label: Label, ranking: Ranking, gallery_size: int) -> tuple[_Ranks, _Ranks]:
    """The targets' ranks in the gallery, and in the query's subset."""
    wanted = {*label.targets, *(label.gains or ())}

    def ranks_in(ids: list[str], full_length: float) -> _Ranks:
        ranks = {key: rank for rank, key in enumerate(ids, 1) if key in wanted}
        return _Ranks(ranks, math.inf if len(ids) >= full_length else len(ids))

    # The size is 0 where the gallery's listing is not at hand.
    full_length = gallery_size - len(query.exclude) if gallery_size else math.inf
    whole = ranks_in(ranking.ranking, full_length if query.candidates is None else len(query.candidates))
    if ranking.target_ranks is not None:
        listed = len(ranking.ranking)
        below = {key: rank for key, rank in ranking.target_ranks.items() if key in wanted and rank > listed}
        whole = _Ranks({**below, **whole.ranks}, math.inf)
    return whole, ranks_in(ranking.subset_ranking or [], len(query.subset or ()))


def _score(metric: str, label: Label, found: _Ranks) -> float | None:
    """One query's score from 0 to 1, or None if its ranking is too short to tell."""
    kind, k = metric.partition("@")[0], cut_off(metric) or math.inf
    ranks = sorted(rank for key, rank in found.ranks.items() if rank <= k and key in label.targets)
    if kind == "MRR" and ranks:
        return 1 / ranks[0]
    if found.depth < k:
        return None
    if kind in ("R", "Rsubset"):
        gains = dict.fromkeys(label.targets, 1.0) if label.gains is None else label.gains
        return max((gains.get(key, 0.0) for key, rank in found.ranks.items() if rank <= k), default=0.0)
    if not ranks:
        return 0.0
    if kind == "P":
        return len(ranks) / k
    if kind == "mINP":
        return len(ranks) / ranks[-1] if len(ranks) == len(label.targets) else 0.0
    reachable = int(min(k, len(label.targets)))
    if kind == "nDCG":
        return _discounted_gain(ranks) / _discounted_gain(range(1, reachable + 1))
    return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / reachable


def _discounted_gain(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)

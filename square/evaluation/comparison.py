"""Tables that compare several systems with the first, on one data set or on several."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation.intervals import paired_interval
from square.evaluation.metrics import Scores
from square.evaluation.tables import Cell, Table
from square.system.files import fingerprint

_INTERVAL = "with its 95% paired bootstrap interval"


@dataclass(frozen=True)
class Entry:
    """One row of a table."""

    # The cells that identify it, by column: run, stage, encoder and so on.
    names: dict[str, str]
    scores: Scores
    caveats: Sequence[str] = ()


def compare(
    dataset: Dataset,
    entries: Sequence[Entry],
    metric: str | None = None,
    caveat_column: bool = False,
    intervals: bool = True,
) -> Table:
    """The metrics, and for one of them each row's difference from the first, with its interval.

    One `metric` is that of the intervals. Several are the only ones shown.
    """
    if not (metrics := _metrics_of(entries)):
        raise SquareError(f"{dataset.name} has no labels to compare on")
    check_metrics(filter(None, (metric or "").split(",")), metrics)
    chosen = _matching(metrics, metric)
    if len(chosen) > 1:
        metrics = chosen
    metric = _interval_metric(entries, chosen)
    names, notes = [entry.names for entry in entries], dataset.warnings
    caveats_differ = any(list(entry.caveats) != dataset.caveats for entry in entries)
    if caveats_differ or (caveat_column and notes):
        names, notes = [entry.names | {"not comparable": "; ".join(entry.caveats)} for entry in entries], []
    columns = list(dict.fromkeys(chain(*names)))
    header, scores = _score_columns(dataset, entries, metrics, metric if intervals else None)
    rows: list[list[Cell]] = []
    for row_names, row_scores in zip(names, scores, strict=True):
        rows.append([*(row_names.get(column, "") for column in columns), *row_scores])
    note = f"{dataset.name}, {len(dataset.labels):,} labelled queries."
    if intervals:
        note += f" The last three columns are the difference from the first row in {metric}, {_INTERVAL}."
    best = _best_cells(rows, range(len(columns), len(columns) + len(metrics)))
    return Table([*columns, *header], rows, [note, *notes], best)


def across(
    sections: Sequence[tuple[Dataset, Sequence[Entry]]],
    metric: str | None = None,
    intervals: bool = False,
    notes: Sequence[str] = (),
    caveat_column: bool = False,
) -> Table:
    """A row for each method, and each data set's metrics side by side. `metric` may list several."""
    all_entries = [entry for _, entries in sections for entry in entries]
    check_metrics(filter(None, (metric or "").split(",")), _metrics_of(all_entries))
    methods = list(dict.fromkeys(tuple(entry.names.values()) for entry in all_entries))
    rows: list[list[Cell]] = [list(method) for method in methods]
    header, notes = list(all_entries[0].names), list(notes)
    groups = [""] * len(header)
    score_columns: list[int] = []
    for dataset, entries in sections:
        if not (metrics := _metrics_of(entries)):
            notes.append(f"{dataset.name} has no labels; `square export` writes its rankings.")
            continue
        chosen = _matching(metrics, metric)
        compared = _interval_metric(entries, chosen)
        if metric:
            metrics = chosen or [compared]
        titles, scores = _score_columns(dataset, entries, metrics, compared if intervals else None)
        by_method = {tuple(entry.names.values()): row for entry, row in zip(entries, scores, strict=True)}
        for method, row in zip(methods, rows, strict=True):
            row += by_method.get(method, [math.nan] * len(titles))
        if caveats := "; ".join(dict.fromkeys(caveat for entry in entries for caveat in entry.caveats)):
            notes.append(f"{dataset.name} is not comparable with published scores: {caveats}.")
            if caveat_column:
                titles.append("not comparable")
                rows = [[*row, caveats] for row in rows]
        score_columns += range(len(header), len(header) + len(metrics))
        header += [f"{dataset.name} {title}" for title in titles]
        groups += [dataset.name] * len(titles)
    if intervals:
        notes.append(f"Each diff is the difference from that data set's first row, {_INTERVAL}.")
    return Table(header, rows, notes, _best_cells(rows, score_columns), groups)


def data_key(dataset: Dataset) -> str:
    """Equal for data sets with the same labels (or, with none, the same query ids) and the same metrics."""
    targets = {key: sorted(label.targets) for key, label in dataset.labels.items()}
    return fingerprint([targets or sorted(query.id for query in dataset.queries), dataset.protocol.metrics])


def check_metrics(wanted: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [name for name in wanted if not _matching(known, name)]:
        raise SquareError(f"there is no metric {unknown[0]!r} here; choose from {', '.join(known)}")


def _metrics_of(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry.scores.overall))


def _matching(metrics: Sequence[str], wanted: str | None) -> list[str]:
    """Those of `metrics` that a list such as "r@1, mAP" names, in its order."""
    names = (wanted or "").lower().replace(" ", "").split(",")
    return [metric for name in dict.fromkeys(names) for metric in metrics if metric.lower() == name]


def _interval_metric(entries: Sequence[Entry], chosen: Sequence[str]) -> str:
    """The metric of the intervals: the headline one, unless others were chosen or some row lacks it."""
    metrics, headline = chosen or _metrics_of(entries), entries[0].scores.headline
    shared = [name for name in metrics if all(name in entry.scores.overall for entry in entries)] or metrics
    return headline if headline in shared else shared[0]


def _score_columns(
    dataset: Dataset, entries: Sequence[Entry], metrics: Sequence[str], compared: str | None
) -> tuple[list[str], list[list[float]]]:
    """Headings and rows of scores, with the differences in the metric `compared`. A missing score is NaN."""
    rows = [[entry.scores.overall.get(name, math.nan) for name in metrics] for entry in entries]
    if compared is None:
        return list(metrics), rows
    weights = _weights(dataset)
    weighted = [
        {key: value * weights[key] for key, value in entry.scores.per_query.get(compared, {}).items()}
        for entry in entries
    ]
    for n, row in enumerate(rows):
        has_difference = n > 0 and weighted[0] and weighted[n]
        row += paired_interval(weighted[n], weighted[0]) if has_difference else [math.nan] * 3
    return [*metrics, f"{compared} diff", "low", "high"], rows


def _best_cells(rows: Sequence[Sequence[Cell]], columns: Iterable[int]) -> set[tuple[int, int]]:
    """The row and column of each column's best scores. Scores that are printed alike are equally good."""
    best = set()
    for column in columns:
        cells = (float(row[column]) for row in rows)
        values = {n: round(cell, 2) for n, cell in enumerate(cells) if not math.isnan(cell)}
        if len(values) > 1:
            best |= {(n, column) for n, value in values.items() if value == max(values.values())}
    return best


def _weights(dataset: Dataset) -> dict[str, float]:
    """A weight for each labelled query, such that every part counts equally in the mean over queries."""
    parts = [[query.id for query in part.queries if query.id in dataset.labels] for part in dataset.parts]
    parts = [keys for keys in parts if keys]
    return {key: len(dataset.labels) / len(parts) / len(keys) for keys in parts for key in keys}

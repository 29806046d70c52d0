"""Several systems on one data set or on many, each set against the first."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation.intervals import paired_interval
from square.evaluation.metrics import Scores
from square.evaluation.tables import Cell, Table

_INTERVAL = "with its 95% paired bootstrap interval"


@dataclass(frozen=True)
class Entry:
    # What tells it from the others, by column: run, stage, encoder and so on.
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
    """Every metric, and for one of them each row's difference from the first, with its interval."""
    if not (metrics := _metrics(entries)):
        raise SquareError(f"{dataset.name} has no labels to compare on")
    _require([metric] if metric else [], metrics)
    metric = _main(entries, _chosen(metrics, metric))
    notes = dataset.warnings
    if any(list(entry.caveats) != dataset.caveats for entry in entries) or (caveat_column and notes):
        entries = [replace(e, names=e.names | {"not comparable": "; ".join(e.caveats)}) for e in entries]
        notes = []
    names = list(dict.fromkeys(name for entry in entries for name in entry.names))
    header, scores = _scores(dataset, entries, metrics, metric if intervals else None)
    rows: list[list[Cell]] = [
        [*(entry.names.get(name, "") for name in names), *row]
        for entry, row in zip(entries, scores, strict=True)
    ]
    note = f"{dataset.name}, {len(dataset.labels):,} labelled queries."
    if intervals:
        note += f" The last three columns are the difference from the first row in {metric}, {_INTERVAL}."
    best = _best(rows, range(len(names), len(names) + len(metrics)))
    return Table([*names, *header], rows, [note, *notes], best)


def across(
    sections: Sequence[tuple[Dataset, Sequence[Entry]]],
    metric: str | None = None,
    intervals: bool = False,
    notes: Sequence[str] = (),
    caveat_column: bool = False,
) -> Table:
    """A row for each method, and each data set's metrics side by side. `metric` may list several."""
    everything = [entry for _, entries in sections for entry in entries]
    _require(filter(None, (metric or "").split(",")), _metrics(everything))
    header = list(everything[0].names)
    rows: dict[tuple[str, ...], list[Cell]] = {
        tuple(e.names.values()): [*e.names.values()] for e in everything
    }
    groups, notes = [""] * len(header), list(notes)
    scored: list[int] = []
    for dataset, entries in sections:
        if not (metrics := _metrics(entries)):
            notes.append(f"{dataset.name} has no labels; `square export` writes its rankings.")
            continue
        main = _main(entries, _chosen(metrics, metric))
        metrics = (_chosen(metrics, metric) or [main]) if metric else metrics
        titles, scores = _scores(dataset, entries, metrics, main if intervals else None)
        caveats = "; ".join(dict.fromkeys(caveat for entry in entries for caveat in entry.caveats))
        found = {tuple(entry.names.values()): row for entry, row in zip(entries, scores, strict=True)}
        for key, row in rows.items():
            row += [*found.get(key, [math.nan] * len(titles)), *[caveats] * bool(caveats and caveat_column)]
        titles += ["not comparable"] * bool(caveats and caveat_column)
        scored += range(len(header), len(header) + len(metrics))
        header += [f"{dataset.name} {title}" for title in titles]
        groups += [dataset.name] * len(titles)
        notes += [f"{dataset.name} is not comparable with published scores: {caveats}."] * bool(caveats)
    if intervals:
        notes.append(f"Each diff is the difference from that data set's first row, {_INTERVAL}.")
    return Table(header, list(rows.values()), notes, _best(list(rows.values()), scored), groups)


def _require(wanted: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [name for name in wanted if not _chosen(known, name)]:
        raise SquareError(f"there is no metric {unknown[0]!r} here; choose from {', '.join(known)}")


def _metrics(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry.scores.overall))


def _chosen(metrics: Sequence[str], wanted: str | None) -> list[str]:
    return [name for name in metrics if name.lower() in (wanted or "").lower().replace(" ", "").split(",")]


def _main(entries: Sequence[Entry], chosen: Sequence[str]) -> str:
    """The metric of the intervals: the headline one, unless others were chosen or some row lacks it."""
    metrics, headline = chosen or _metrics(entries), entries[0].scores.headline
    shared = [name for name in metrics if all(name in entry.scores.overall for entry in entries)] or metrics
    return headline if headline in shared else shared[0]


def _scores(
    dataset: Dataset, entries: Sequence[Entry], metrics: Sequence[str], compared: str | None
) -> tuple[list[str], list[list[float]]]:
    """What a row cannot be scored on is NaN."""
    rows = [[entry.scores.overall.get(name, math.nan) for name in metrics] for entry in entries]
    if compared is None:
        return list(metrics), rows
    weights = _weights(dataset)
    first, *others = (
        {key: value * weights[key] for key, value in entry.scores.per_query.get(compared, {}).items()}
        for entry in entries
    )
    for row, other in zip(rows, [{}, *others], strict=True):
        row += paired_interval(other, first) if other and first else (math.nan,) * 3
    return [*metrics, f"{compared} diff", "low", "high"], rows


def _best(rows: Sequence[Sequence[Cell]], columns: Iterable[int]) -> set[tuple[int, int]]:
    """Scores that are printed alike are equally good."""
    best = set()
    for column in columns:
        values = {
            n: round(float(row[column]), 2)
            for n, row in enumerate(rows)
            if not math.isnan(float(row[column]))
        }
        if len(values) > 1:
            best |= {(n, column) for n, value in values.items() if value == max(values.values())}
    return best


def _weights(dataset: Dataset) -> dict[str, float]:
    """Under these, a plain mean over queries is the unweighted average of the parts."""
    parts = [[query.id for query in part.queries if query.id in dataset.labels] for part in dataset.parts]
    parts = [keys for keys in parts if keys]
    return {key: len(dataset.labels) / len(parts) / len(keys) for keys in parts for key in keys}

"""Several systems on one data set, each set against the first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from square.datasets import Dataset
from square.errors import SquareError
from square.evaluation.intervals import paired_interval
from square.evaluation.metrics import Scores
from square.evaluation.tables import Cell, Table


@dataclass(frozen=True)
class Entry:
    # What tells it from the others, by column: run, stage, encoder and so on.
    names: dict[str, str]
    scores: Scores
    caveats: Sequence[str] = ()


def compare(
    dataset: Dataset, entries: Sequence[Entry], metric: str | None = None, caveat_column: bool = False
) -> Table:
    """Every shared metric, and for one of them each row's difference from the first, with its interval."""
    first = entries[0].scores
    metrics = [name for name in first.overall if all(name in entry.scores.overall for entry in entries)]
    if not metrics:
        raise SquareError(f"{dataset.name} has no labels to compare on")
    wanted = metric or (first.headline if first.headline in metrics else metrics[0])
    if not (metric := {name.lower(): name for name in metrics}.get(wanted.lower())):
        raise SquareError(f"there is no metric {wanted!r} here; choose from {', '.join(metrics)}")
    weights = _weights(dataset)

    def weighted(scores: Scores) -> dict[str, float]:
        return {key: value * weights[key] for key, value in scores.per_query[metric].items()}

    notes = dataset.warnings
    if any(list(entry.caveats) != dataset.caveats for entry in entries) or (caveat_column and notes):
        entries = [replace(e, names=e.names | {"not comparable": "; ".join(e.caveats)}) for e in entries]
        notes = []
    names = list(dict.fromkeys(name for entry in entries for name in entry.names))
    rows = []
    for place, entry in enumerate(entries):
        interval = paired_interval(weighted(entry.scores), weighted(first)) if place else (math.nan,) * 3
        row: list[Cell] = [entry.names.get(name, "") for name in names]
        rows.append([*row, *(entry.scores.overall[name] for name in metrics), *interval])
    note = (
        f"{dataset.name}, {len(weights):,} labelled queries. The last three columns are the difference"
        f" from the first row in {metric}, with its 95% paired bootstrap interval."
    )
    return Table([*names, *metrics, f"{metric} diff", "low", "high"], rows, [note, *notes])


def _weights(dataset: Dataset) -> dict[str, float]:
    """Under these, a plain mean over queries is the unweighted average of the parts."""
    parts = [[query.id for query in part.queries if query.id in dataset.labels] for part in dataset.parts]
    parts = [keys for keys in parts if keys]
    return {key: len(dataset.labels) / len(parts) / len(keys) for keys in parts for key in keys}

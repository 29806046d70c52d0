"""What a run remembers of its data set, which is enough to score it where the data is not."""

import json
from dataclasses import asdict, replace
from typing import Any

from more_itertools import map_reduce

from square.datasets import Dataset, Label, Part
from square.datasets.base import Protocol
from square.datasets.loading import BENCHMARKS, OWN
from square.errors import SquareError
from square.evaluation import Scores
from square.query import Query
from square.runs.record import RunFolder
from square.system.files import check_format, read_json, write_json

FORMAT = 1
FILE = "labels.json"


def keep_labels(folder: RunFolder, dataset: Dataset) -> None:
    kept = {
        "format": FORMAT,
        "name": dataset.name,
        "caveats": dataset.caveats,
        "protocol": asdict(dataset.protocol),
        "excluded": {part.name: {q.id: sorted(q.exclude) for q in part.queries} for part in dataset.parts},
        "labels": {key: vars(label) for key, label in dataset.labels.items()},
    }
    path = folder.path / FILE
    if not path.exists() or path.read_text("utf-8", "replace").rstrip() != json.dumps(kept, indent=2):
        write_json(path, kept)


def recalled(folder: RunFolder) -> Dataset:
    """It has labels and queries' ids, and no pictures or texts."""
    kept = read_json(folder.path / FILE) if (folder.path / FILE).exists() else _from_rankings(folder)
    try:
        check_format(folder.path / FILE, kept["format"], FORMAT)
        parts = [
            Part(name, [], [Query(key, text="?", exclude=frozenset(ids)) for key, ids in queries.items()])
            for name, queries in kept["excluded"].items()
        ]
        labels = {key: Label(**_tupled(label)) for key, label in kept["labels"].items()}
        protocol = Protocol(**_tupled(kept["protocol"]))
        return Dataset(folder.source, kept["name"], parts, labels, kept["caveats"], protocol)
    except (KeyError, TypeError, AttributeError):
        raise SquareError(
            f"{folder.path / FILE} is damaged; give --dataset, and it is written again"
        ) from None


def as_recorded(folder: RunFolder, stage: str, scores: Scores) -> Scores:
    """Labels that were worked out from rankings lack groups and gains, so metrics.json has the last word."""
    if (folder.path / FILE).exists():
        return scores
    if not (recorded := _metrics(folder).get(stage)):
        raise SquareError(f"{folder.path} was never evaluated, so it needs its data; give --dataset")
    overall = recorded["scores"]
    agreeing = [name for name, value in scores.overall.items() if abs(value - overall.get(name, -1)) < 1e-6]
    per_query = {name: scores.per_query[name] for name in agreeing}
    return replace(scores, overall=overall, groups=recorded["groups"], per_query=per_query)


def _from_rankings(folder: RunFolder) -> dict[str, Any]:
    """The first release kept no labels, but its rankings give the rank of every target."""
    benchmark, rows = BENCHMARKS.get(folder.source.dataset, OWN), folder.rows("retrieve")
    parts = map_reduce(
        rows, lambda key: next((part for part in benchmark.parts if key.startswith(part)), "all")
    )
    return {
        "format": FORMAT,
        "name": folder.record["name"],
        "caveats": _metrics(folder).get("not_comparable", []),
        "protocol": asdict(benchmark.protocol),
        "excluded": {name: dict.fromkeys(keys, ()) for name, keys in parts.items()},
        "labels": {
            key: {"targets": list(row["target_ranks"])}
            for key, row in rows.items()
            if row.get("target_ranks")
        },
    }


def _metrics(folder: RunFolder) -> dict[str, Any]:
    path = folder.path / "metrics.json"
    return read_json(path) if path.exists() else {}


def _tupled(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

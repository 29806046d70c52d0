"""A run's copy of its labels and protocol, which is enough to score it where the data is not."""

import json
from dataclasses import asdict
from typing import Any

from square.datasets import Dataset, Label, Part
from square.datasets.base import Protocol
from square.errors import SquareError
from square.query import Query
from square.runs.record import RunFolder, with_tuples
from square.system.files import check_format, read_json, write_json

FORMAT = 1
FILE = "labels.json"


def save_labels(folder: RunFolder, dataset: Dataset) -> None:
    saved = {
        "format": FORMAT,
        "name": dataset.name,
        "caveats": dataset.caveats,
        "protocol": asdict(dataset.protocol),
        "excluded": {part.name: {q.id: sorted(q.exclude) for q in part.queries} for part in dataset.parts},
        "labels": {key: vars(label) for key, label in dataset.labels.items()},
    }
    path = folder.path / FILE
    if not path.exists() or path.read_text("utf-8", "replace").rstrip() != json.dumps(saved, indent=2):
        write_json(path, saved)


def read_labels(folder: RunFolder) -> Any:
    # `_compat` wraps this for runs that have no such file.
    return read_json(folder.path / FILE)


def saved_dataset(folder: RunFolder) -> Dataset:
    """A data set with labels and queries' ids, but no pictures or texts."""
    saved, path = read_labels(folder), folder.path / FILE
    try:
        check_format(path, saved["format"], FORMAT)
        parts = [
            Part(name, [], [Query(key, text="?", exclude=frozenset(ids)) for key, ids in queries.items()])
            for name, queries in saved["excluded"].items()
        ]
        labels = {key: Label(**with_tuples(label)) for key, label in saved["labels"].items()}
        protocol = Protocol(**with_tuples(saved["protocol"]))
        return Dataset(folder.source, saved["name"], parts, labels, saved["caveats"], protocol)
    except (KeyError, TypeError, AttributeError):
        raise SquareError(f"{path} is damaged; give --dataset, and it is written again") from None

"""Hashes of a data set's content, which say whether a stage is stale wherever the data is."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from more_itertools import chunked, split_into

from square.datasets import Dataset
from square.item import Item
from square.system.digests import file_digests
from square.system.files import fingerprint
from square.system.progress import bar


class Hashes:
    def __init__(self, dataset: Dataset, cache: Path) -> None:
        self.dataset, self.cache = dataset, cache

    @property
    def data(self) -> str:
        return fingerprint([self.queries, self.gallery])

    @cached_property
    def queries(self) -> str:
        queries = self.dataset.queries
        facts = [[q.id, q.text, q.task, len(q.references), q.avoid, q.keep] for q in queries]
        return fingerprint([facts, self._content([item for query in queries for item in query.references])])

    @cached_property
    def each_query(self) -> dict[str, str]:
        queries = self.dataset.queries
        pictures = self._pictures([item for query in queries for item in query.references])
        shares = split_into(pictures, [len(query.references) for query in queries])
        return {q.id: fingerprint([q.text, q.task, share]) for q, share in zip(queries, shares, strict=True)}

    @cached_property
    def gallery(self) -> str:
        scopes = [[sorted(q.exclude), q.candidates, q.subset] for q in self.dataset.queries]
        return fingerprint([scopes, [self._content(part.items) for part in self.dataset.parts]])

    def _content(self, items: Sequence[Item]) -> str:
        return fingerprint(self._pictures(items))

    def _pictures(self, items: Sequence[Item]) -> list[list[Any]]:
        digests = []
        with bar("checking files", len(items), "file") as progress:
            for group in chunked(items, 1024):
                digests += [
                    d if isinstance(d, str) else "" for d in file_digests([i.path for i in group], self.cache)
                ]
                progress.update(len(group))
        return [[i.id, d, *i.view.identity] for i, d in zip(items, digests, strict=True)]

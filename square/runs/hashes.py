"""Hashes of a data set's content, which say whether a stage is stale wherever the data is."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from more_itertools import chunked, split_into

from square.datasets import Dataset
from square.item import Item
from square.store.query_keys import further_keys, picture_keys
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
        """Of every field of every query, but for the ids that it ranks or excludes."""
        fields = [
            [q.id, q.text, q.task, len(q.references), q.avoid, q.keep, *further_keys(q, self.cache)]
            for q in self.dataset.queries
        ]
        return fingerprint([fields, fingerprint(self._references)])

    @cached_property
    def each_query(self) -> dict[str, str]:
        """Of what each query's caption depends on, by its id."""
        queries = self.dataset.queries
        references = split_into(self._references, [len(query.references) for query in queries])
        hashes = {}
        for query, own_references in zip(queries, references, strict=True):
            further = [key for key in further_keys(query, self.cache) if key[0] in ("borrow", "caption")]
            hashes[query.id] = fingerprint([query.text, query.task, own_references, *further])
        return hashes

    @cached_property
    def gallery(self) -> str:
        """Of the images, and of which of them each query ranks."""
        scopes = [[sorted(query.exclude), query.candidates, query.subset] for query in self.dataset.queries]
        return fingerprint([scopes, [fingerprint(self._pictures(part.items)) for part in self.dataset.parts]])

    @cached_property
    def _references(self) -> list[list[Any]]:
        return self._pictures([item for query in self.dataset.queries for item in query.references])

    def _pictures(self, items: Sequence[Item]) -> list[list[Any]]:
        keys = []
        with bar("checking files", len(items), "file") as progress:
            for group in chunked(items, 1024):
                keys += picture_keys(group, self.cache)
                progress.update(len(group))
        return keys

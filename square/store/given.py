"""Vectors that were computed elsewhere, from an .npz file. See docs/python.md."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from square import encoders
from square.data import Vectors
from square.encoders.base import EncoderInfo
from square.encoders.own import OwnEncoder, checked_rows
from square.errors import SquareError, first_line
from square.item import WHOLE, Item, View
from square.query import Query
from square.store.embedder import Embedded, Embedder, refuse_steering
from square.store.local import Compute, encode_files
from square.system.digests import file_digests
from square.system.files import fingerprint


class GivenVectors(Embedder):
    """Pictures are known by id here, and not by content."""

    def __init__(self, path: Path, cache: Path, folder: Path | None = None) -> None:
        arrays = _read(path)
        self.path, self._folder = path, folder
        self._images = _table(path, arrays, "ids", "rows")
        self._queries = _table(path, arrays, "query_ids", "query_rows") if "query_ids" in arrays else {}
        info = EncoderInfo(str(path), str(file_digests([path], cache)[0]), "fp32")
        super().__init__(OwnEncoder(None, info), cache)
        # The model that made them encodes texts, and references that the file lacks.
        self._model = None
        if "encoder" in arrays:
            self._model = Embedder(encoders.load_encoder(str(arrays["encoder"]), "exact", cache), cache)

    @property
    def whole_queries(self) -> bool:
        return bool(self._queries)

    def without_text_cache(self) -> Embedder:
        return self

    def embed(
        self,
        items: Sequence[Item],
        on_batch: Callable[[Embedded], None] = lambda _: None,
        compute: Compute = encode_files,
    ) -> Embedded:
        result = Embedded.pending(len(items))
        vectors = {}
        for position, item in enumerate(items):
            name = self._id(item)
            if name in self._images:
                vectors[position], result.keys[position] = self._images[name], fingerprint(name)
            else:
                result.errors[position] = f"{self.path.name} has no vector for the id {name!r}"
        if vectors:
            keys = [key.decode() for key in result.keys[list(vectors)]]
            result.computed = int((self.store.rows(keys) < 0).sum())
            result.rows[list(vectors)] = self.store.add(keys, np.stack(list(vectors.values())))
        return result

    def rows_of(self, items: Sequence[Item], view: View = WHOLE) -> NDArray[np.int64]:
        return self.embed(items).rows

    def images(self, items: Sequence[Item]) -> Vectors:
        if self._model is None and any(item.view.box for item in items):
            raise SquareError(f"{self.path} has nothing to encode a box with; add `encoder` to it")
        given = [None if item.view.box else self._images.get(self._id(item)) for item in items]
        if self._model is None or all(vector is not None for vector in given):
            return super().images(items)
        lacking = [item for item, vector in zip(items, given, strict=True) if vector is None]
        encoded = iter(self._model.images(lacking))
        return np.stack([next(encoded) if vector is None else vector for vector in given])

    def texts(self, texts: Sequence[str], images: Vectors | None = None) -> Vectors:
        if self._model is None:
            raise SquareError(
                f"{self.path} has nothing to encode a text with; add `encoder`, the name of the model that "
                "made it, or give each query's vector as `query_ids` and `query_rows`"
            )
        return self._model.texts(texts, images)

    def warm(self, vocabulary: Sequence[str]) -> None:
        if self._model:
            self._model.warm(vocabulary)

    def queries(self, queries: Sequence[Query], images: Vectors) -> Vectors:
        for query in queries:
            refuse_steering(query)
            if query.id not in self._queries:
                raise SquareError(f"{self.path} has no vector for the query {query.id!r}")
        vectors = np.stack([self._queries[query.id] for query in queries])
        self._check_same_space(vectors, images)
        return vectors

    def _id(self, item: Item) -> str:
        if self._folder is None:
            return item.id
        return Path(os.path.relpath(item.path, self._folder)).as_posix()


def _read(path: Path) -> dict[str, Any]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise SquareError(
            f"cannot read the vectors in {path} ({first_line(error)}); write them with "
            "numpy.savez(file, ids=a_list_of_texts, rows=a_matrix)"
        ) from None


def _table(path: Path, arrays: Mapping[str, Any], ids: str, rows: str) -> dict[str, Vectors]:
    if ids not in arrays or rows not in arrays or arrays[ids].ndim != 1:
        raise SquareError(
            f"{path} needs the list `{ids}` and the matrix `{rows}`; it has {', '.join(arrays)}"
        )
    names = [os.fsdecode(name) if isinstance(name, bytes) else str(name) for name in arrays[ids].tolist()]
    table = dict(zip(names, checked_rows(arrays[rows], len(names), f"`{rows}` in {path}"), strict=True))
    if len(table) < len(names):
        raise SquareError(f"`{ids}` in {path} lists an id twice")
    return table

"""Retired helpers of the server and the command line."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from square.errors import SquareError
from square.gallery.exact import Gallery
from square.index.hits import Hits
from square.web.library import Library
from square.web.names import name_of
from square.web.results import picture_fields, product_fields
from square.web.searching import search_many

__all__ = ["search_many"]


def names(library: Library, ids: list[str]) -> list[str]:
    return [name_of(given) if name_of(given) in library.index.gallery.positions else given for given in ids]


def describe(self: Library, name: str, gallery: Gallery) -> dict[str, Any]:
    return picture_fields(self.index.storage.collection(), name)


def as_product(library: Library, filtered: Sequence[str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    return partial(product_fields, library.index.storage.collection(), filtered=filtered)


def print_answers(
    queries: Sequence[Mapping[str, Any]], answers: Iterable[Hits | SquareError], columns: bool, explain: bool
) -> None:
    failed = []
    for query, hits in zip(queries, answers, strict=True):
        if isinstance(hits, SquareError):
            failed.append(f"{query['id']}: {hits}")
            print(json.dumps({"id": query["id"], "results": [], "error": str(hits)}))
            continue
        results: list[dict[str, Any]] = []
        for hit in hits:
            results.append({"id": hit.id, "path": str(hit.path), "score": hit.score, "fits": hit.fits})
            if explain:
                results[-1]["terms"] = hit.terms
            if columns:
                results[-1]["columns"] = hit.columns
            if hit.others:
                results[-1]["others"] = [
                    str(hit.path.parents[hit.id.count("/")] / name) for name in hit.others
                ]
        print(json.dumps({"id": query["id"], "results": results}))
    if failed:
        raise SquareError(f"{len(failed):,} of {len(queries):,} queries failed, first {failed[0]}")

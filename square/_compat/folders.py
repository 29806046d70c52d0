"""A folder's collection, requests and search as they were when a filter belonged to the collection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from square import defaults
from square._compat.pipeline import Modernised
from square._compat.queries import Files, make_query
from square.assistant import Assistant
from square.ebr.scored import Score
from square.errors import SquareError
from square.facts.table import Facts, as_dict, completed, unread
from square.folder.copies import leaders
from square.gallery.exact import Gallery, Mask, Positions
from square.gallery.scope import Scope
from square.index import Index, hits
from square.index.finder import FolderFinder
from square.index.hits import Hit, Hits
from square.index.searching import Searcher, folder_query
from square.item import WHOLE, Item, View
from square.parsing import all_filters as both
from square.parsing import named_fields, parse_query
from square.pipeline import Outcome
from square.pipeline.collection import subfolder_mask
from square.query import Caption, Query
from square.sqaf.custom import FusionLike
from square.store.embedder import Embedder
from square.system.files import read_jsonl
from square.values import as_list, as_texts

__all__ = ["Files", "Hit", "Hits", "both", "make_query", "subfolder_mask"]

Products = Callable[[str, bool], list[int] | None]


@dataclass(frozen=True)
class FolderCollection:
    folder: Path
    embedder: Embedder
    gallery: Gallery
    mask: Mask | None = None
    groups: NDArray[np.int64] | None = None
    facts: Facts | None = None
    records: Callable[[Positions], list[dict[str, Any]]] = lambda positions: [{} for _ in positions]
    filtered: Sequence[str] = ()
    view: View = WHOLE

    def item(self, name: str) -> Item:
        return Item(name, self.folder / name, self.view)

    def photo(self, position: int) -> dict[str, Any]:
        return {} if self.facts is None else as_dict(completed(self.facts[[position]])[0])

    def scope(self, query: Query) -> Scope:
        own = np.isin(self.gallery.rows, self.embedder.rows_of(query.pictures, self.view))
        own[Scope.of(query, self.gallery).excluded] = True
        return Scope(np.flatnonzero(own), self.mask, groups=self.groups)

    def leaders(self, positions: Positions) -> list[int]:
        taken = (unread(len(self.gallery)) if self.facts is None else self.facts)["taken"]
        return leaders(self.gallery, positions, lambda at: (self.folder / self.gallery.ids[at], taken[at]))


def _modern(collection: FolderCollection, products: Products = lambda name, whole: None) -> Any:
    """An old collection with what today's finder and searcher read of one."""

    def to_exclude(name: str, ids: Sequence[str], whole: bool) -> list[str]:
        return [ids[position] for position in products(name, whole) or ()]

    # An old collection has one record for each picture, so a picture's position serves as its link.
    selection = SimpleNamespace(
        facts=unread(len(collection.gallery)) if collection.facts is None else completed(collection.facts),
        photo=collection.photo,
        catalogue=SimpleNamespace(pictures=lambda name: products(name, False), to_exclude=to_exclude),
        links=lambda positions, where: positions.tolist(),
        records_of=lambda links: collection.records(np.array(links, np.intp)),
        sharing=lambda query: None,
        notes=lambda where: [],
        named=lambda where: collection.filtered,
    )
    members = {
        name: getattr(collection, name) for name in ("embedder", "gallery", "item", "scope", "leaders")
    }
    modern = Modernised(SimpleNamespace(**members, selection=selection))
    further = {"folder": collection.folder, "view": collection.view, "task": "general"}
    vars(modern).update(further, filtered=lambda *_: None, file_id=lambda name: name)
    return modern


def as_hits(outcomes: Sequence[Outcome], collection: FolderCollection) -> Iterator[Hits]:
    return hits.as_hits(outcomes, _modern(collection))


def as_files(pictures: Any, collection: FolderCollection) -> list[Path]:
    finder = FolderFinder(_modern(collection), files_first=True)
    return [finder.find(picture).item.path for picture in as_list(pictures)]


@dataclass(frozen=True)
class Request:
    image: Any = None
    text: str | None = None
    avoid: str | Sequence[str] = ()
    keep: float | None = None
    box: Any = None
    like: Any = None
    unlike: Any = None
    product: str | Sequence[str] = ()
    exclude: str | Sequence[str] = ()

    def query(self, collection: FolderCollection, products: Products) -> Query:
        return parse_query(vars(self), FolderFinder(_modern(collection, products), files_first=True))


def request_of(record: Mapping[str, Any], collection: FolderCollection, products: Products) -> Request:
    given = named_fields({name: value for name, value in record.items() if name not in ("targets", "group")})
    finder = FolderFinder(_modern(collection, products))
    images, named = [], []
    for reference in as_list(given.get("reference")):
        name = str(reference)
        if name not in collection.gallery.positions and products(name, False) is not None:
            named.append(name)
        else:
            images.append(finder.find(reference).item.path)
    others = {field.name: given[field.name] for field in fields(Request) if field.name in given}
    return replace(Request(images, **others), product=named)


def checked(record: Mapping[str, Any]) -> dict[str, Any]:
    labels = {name: record[name] for name in ("targets", "group") if name in record}
    found = named_fields({name: value for name, value in record.items() if name not in labels})
    if "product" in found:
        found["reference"] = found.pop("product")
    if "where" in found:
        found["where"] = both(*as_texts(found["where"], "where"))
    return found | labels


def read_requests(path: Path) -> list[dict[str, Any]]:
    records = []
    for number, record in read_jsonl(path):
        try:
            records.append({"id": number, **checked(record)})
        except SquareError as error:
            raise SquareError(f"{path}, line {number}: {error}") from None
    if not records:
        raise SquareError(f"{path} holds no queries")
    return records


@dataclass(frozen=True)
class Stages:
    top: int = 10
    fusion: FusionLike = None
    assistant: Assistant | None = None
    caption: Caption | Literal[False] | None = None
    rerank: Score | None = None
    topk: int = defaults.TOPK
    distinct: bool = False
    strict: bool = False

    def search(self, queries: Sequence[Query], collection: FolderCollection) -> Iterator[Hits]:
        if not len(collection.gallery):
            raise SquareError(f"nothing in {collection.folder} is indexed yet; run `square index` on it")
        caption = Caption("") if self.caption is False else self.caption
        asked = [
            replace(query, caption=caption, distinct=self.distinct, strict=self.strict) for query in queries
        ]
        for result in self._searcher.search_queries(asked, _modern(collection)):
            if isinstance(result, SquareError):
                raise result
            yield result

    def answer(
        self, records: Mapping[int, Mapping[str, Any]], collection: FolderCollection, products: Products
    ) -> dict[int, Hits | SquareError]:
        shared = {"caption": self.caption, "distinct": self.distinct, "strict": self.strict}
        results = self._searcher.search(records.values(), FolderFinder(_modern(collection, products)), shared)
        return dict(zip(records, results, strict=True))

    @property
    def _searcher(self) -> Searcher:
        topk = None if self.rerank is None else self.topk
        return Searcher(self.top, self.fusion, self.assistant, self.rerank, topk)


# What `Index` has lost.


def collection(
    self: Index, under: str = "", where: str | None = None, group_by: str | None = None, remember: bool = True
) -> FolderCollection:
    now, where = self.storage.collection(remember), both(where)
    scope, selection = now.filtered(under, where, group_by or ""), now.selection
    records = partial(selection.records, where=where)
    narrowed = scope.mask, scope.groups, selection.facts, records, selection.named(where)
    return FolderCollection(self.folder, now.embedder, now.gallery, *narrowed, now.view)


def check(self: Index, where: str | None = None, group_by: str | None = None) -> None:
    collection(self, "", where, group_by)


def rank(
    self: Index,
    query: Query,
    written: Caption | None = None,
    *,
    top: int = 10,
    fusion: FusionLike = None,
    under: str = "",
    where: str | None = None,
    group_by: str | None = None,
) -> Hits:
    return next(
        Stages(top, fusion, caption=written).search([query], collection(self, under, where, group_by))
    )


def query(self: Index, request: Request) -> Query:
    return folder_query(vars(request), FolderFinder(self.storage.collection(), files_first=True), {})


def catalogue(self: Index, gallery: Gallery) -> Any:
    return self.storage.metadata.joined(gallery)


def reload_settings(self: Index) -> None:
    self.options.settings.reload()


def _set_exclude(self: Index, patterns: list[str]) -> None:
    self.options.own_exclude = patterns


exclude = property(lambda self: self.options.exclude, _set_exclude)
settings = property(lambda self: self.options.settings)
manifest_path = property(lambda self: self.storage.manifest_path)

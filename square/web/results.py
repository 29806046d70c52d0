"""A search's hits as the API gives them."""

from collections.abc import Callable, Sequence
from typing import Any

from square.folder.hits import Hits
from square.web import schemas as s
from square.web.library import Library


def results(library: Library, hits: Hits, part: slice = slice(None)) -> list[s.Result]:
    gallery, fields = library.index.gallery, as_product(library, hits.filtered)
    ranks = {name: rank for rank, name in enumerate(hits.outcome.first.ranking, 1)}
    return [
        s.Result(
            **library.describe(hit.id, gallery),
            **fields(hit.columns),
            score=hit.score,
            first_rank=ranks[hit.id],
            fits=hit.fits,
            photo=hit.photo,
            others=[s.Picture(**library.describe(name, gallery)) for name in hit.others],
        )
        for hit in hits[part]
    ]


def as_product(library: Library, filtered: Sequence[str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Gives what a tile shows of a variant."""
    if (catalogue := library.index.catalogue(library.index.gallery)) is None:
        return lambda record: {}
    table = catalogue.table
    others = [name for name in filtered if name not in (table.title, table.price)]

    def fields(record: dict[str, Any]) -> dict[str, Any]:
        title, price = record.get(table.title or ""), record.get(table.price or "")
        named = {
            "title": None if title is None else str(title),
            "price": price,
            "currency": table.currency(record),
        }
        return {"columns": record, "filtered": others, **named}

    return fields

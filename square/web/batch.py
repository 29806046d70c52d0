"""Many searches in one request."""

from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from square.errors import SquareError
from square.sqaf.custom import FusionLike
from square.system.progress import printable
from square.web import schemas as s
from square.web.library import Library
from square.web.names import name_of
from square.web.results import results


def search_many(library: Library, fusion: FusionLike, batch: s.Batch) -> s.Answers:
    if batch.top * len(batch.queries) > s.MAX_BATCH_RESULTS:
        raise SquareError(
            f"a batch gives at most {s.MAX_BATCH_RESULTS:,} results; send fewer queries, or lower top"
        )
    answers: dict[int, s.Answer] = {}
    records: dict[int, dict[str, Any]] = {}
    for number, one in enumerate(batch.queries):
        try:
            records[number] = one.model_dump() | {
                "reference": _references(library, one),
                "exclude": names(library, one.exclude),
            }
        except (HTTPException, SquareError) as error:
            answers[number] = s.Answer(id=one.id, error=printable(getattr(error, "detail", error)))
    options = batch.model_dump(exclude={"queries"}) | {"under": name_of(batch.under)}
    found = library.index.search_many(records.values(), fusion=fusion, remember=False, **options)
    for (number, record), hits in zip(records.items(), found, strict=True):
        if isinstance(hits, SquareError):
            answers[number] = s.Answer(id=record["id"], error=printable(hits))
        else:
            answers[number] = s.Answer(
                id=record["id"], results=results(library, hits), nothing_fits=hits.outcome.nothing_fits
            )
    return s.Answers(answers=[answers[number] for number in sorted(answers)])


def _references(library: Library, one: s.OneOfMany) -> list[Path | str]:
    """Only a known product stays a text, so that no id is ever tried as a path."""
    gallery = library.index.gallery
    catalogue = library.index.catalogue(gallery)
    return [
        name
        if catalogue and name not in gallery.positions and name in catalogue.table.by_id
        else library.find(name)[0]
        for name in ([one.reference] if isinstance(one.reference, str) else one.reference)
    ]


def names(library: Library, ids: list[str]) -> list[str]:
    return [name_of(one) if name_of(one) in library.index.gallery.positions else one for one in ids]

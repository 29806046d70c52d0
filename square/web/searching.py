"""Answers the API's queries through the folder's search."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from square import pipeline
from square.assistant import Assistant
from square.data import AnswerStatus
from square.ebr.stage import Reranked
from square.errors import SquareError
from square.index.hits import Hits
from square.index.searching import Searcher, folder_query
from square.parsing import named_fields
from square.query import FIELDS, Caption
from square.sqaf.custom import FusionLike
from square.system.files import encodable
from square.system.progress import log, printable
from square.web import queries, schemas
from square.web.finder import ServerFinder
from square.web.library import Library
from square.web.names import name_of
from square.web.results import pictures, results


def search(library: Library, fusion: FusionLike, wanted: queries.Search) -> schemas.Results:
    return schemas.Results(**_page(library, wanted, _hits(library, fusion, wanted)))


def search_many(library: Library, fusion: FusionLike, batch: queries.Batch) -> schemas.Answers:
    if batch.top * len(batch.queries) > queries.MAX_BATCH_RESULTS:
        raise SquareError(
            f"a batch gives at most {queries.MAX_BATCH_RESULTS:,} results; send fewer queries, or lower top"
        )
    finder = _finder(library)
    records = [_batch_record(given, finder) for given in batch.queries]
    valid = [record for record in records if not isinstance(record, SquareError)]
    found = Searcher(batch.top, fusion).search(valid, finder, _record(batch, finder))
    answers = []
    for given, record in zip(batch.queries, records, strict=True):
        hits = record if isinstance(record, SquareError) else next(found)
        answer = schemas.Answer(id=_id_of(given))
        if isinstance(hits, SquareError):
            answer.error = printable(hits)
        else:
            answer.results, answer.nothing_fits = results(library, hits), hits.outcome.nothing_fits
            answer.notes = hits.outcome.notes
        answers.append(answer)
    return schemas.Answers(answers=answers)


def caption(library: Library, assistant: Assistant, wanted: queries.Search) -> schemas.Captioned:
    assert assistant.captioner
    finder = _finder(library)
    query = replace(folder_query(_record(wanted, finder), finder, {}), caption=None)
    stages: list[pipeline.Stage] = [
        pipeline.FocusStage(finder.collection),
        pipeline.CaptionStage(assistant.client, assistant.captioner),
    ]
    outcome = next(pipeline.run_stages([pipeline.Outcome.of(query)], stages)).or_raise()
    for note in outcome.notes:
        log.warning(note)
    written = _fit_to_send_back(outcome.caption) if outcome.caption else None
    return schemas.Captioned(caption=written, notes=list(map(printable, outcome.notes)))


def rerank(
    library: Library, fusion: FusionLike, assistant: Assistant, wanted: queries.Search
) -> schemas.Reranked:
    hits = _hits(library, fusion, wanted, assistant)
    outcome, reranker = hits.outcome, assistant.reranker
    page = schemas.Reranked(**_page(library, wanted, hits), judged=outcome.judged)
    if reranker.name == "none":
        page.notes.append("The model did not solve the test grids, so the first pass is kept.")
    has_new_order = isinstance(outcome.reply, Reranked) and outcome.reply.status != AnswerStatus.UNUSABLE
    if has_new_order and len(hits) > 1:
        page.method = reranker.name
    if has_new_order and outcome.grids:
        # Each round drew a grid for each of its passes. The first of those is not shuffled.
        rounds = outcome.grids[:: reranker.passes]
        *page.heats, page.grid = (f"/api/grid/{library.keep_grid(grid)}" for grid in rounds)
    return page


def references_of(wanted: queries.Search) -> list[str]:
    given = wanted.model_dump(include={"reference", *FIELDS["reference"].spellings})
    return list(named_fields(given).get("reference", []))


def _finder(library: Library) -> ServerFinder:
    return ServerFinder(library.collection(remember=False), library=library)


def _record(request: BaseModel, finder: ServerFinder) -> dict[str, Any]:
    record = named_fields(request.model_dump(exclude={"top", "offset", "queries", "file"}))
    if "under" in record:
        record["under"] = name_of(record["under"])
    # A result may have been deleted since it was marked.
    for name in record.keys() & {"like", "unlike"}:
        record[name] = list(filter(finder.still_has, record[name]))
    return record


def _batch_record(given: Any, finder: ServerFinder) -> dict[str, Any] | SquareError:
    try:
        return _record(queries.OneOfMany.model_validate(given), finder)
    except ValidationError as error:
        first = error.errors()[0]
        return SquareError(queries.describe_mistake(first, ".".join(map(str, first["loc"])) or "query"))
    except SquareError as error:
        return error


def _id_of(given: Any) -> str | None:
    """A query's id comes back even if the rest of it is wrong."""
    query_id = given.get("id") if isinstance(given, Mapping) else getattr(given, "id", None)
    return None if query_id is None else encodable(str(query_id))


def _hits(
    library: Library, fusion: FusionLike, wanted: queries.Search, assistant: Assistant | None = None
) -> Hits:
    finder = _finder(library)
    # The page asks for the caption apart, so that it can show the first pass meanwhile.
    record = {"caption": False, **_record(wanted, finder)}
    # One more than is shown tells whether there are more.
    return Searcher(wanted.offset + wanted.top + 1, fusion, assistant).search_one(record, finder)


def _page(library: Library, wanted: queries.Search, hits: Hits) -> dict[str, Any]:
    end, collection = wanted.offset + wanted.top, library.collection()
    return {
        "results": results(library, hits, slice(wanted.offset, end)),
        "more": len(hits) > end and end <= queries.MAX_OFFSET,
        "images": references_of(wanted),
        "liked": pictures(collection, [item.id for item in hits.outcome.query.liked]),
        "nothing_fits": hits.outcome.nothing_fits,
        "notes": list(map(printable, hits.outcome.notes)),
    }


def _fit_to_send_back(caption: Caption) -> queries.Written:
    extra = json.loads(encodable(json.dumps(dict(caption.extra), ensure_ascii=False)))
    return queries.Written(
        caption=encodable(caption.caption)[: queries.MAX_TEXT],
        reference_caption=encodable(caption.reference_caption)[: queries.MAX_TEXT],
        extra=extra if queries.small_enough(extra) else {},
    )

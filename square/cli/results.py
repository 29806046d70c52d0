"""Prints a folder search's results: a table, plain paths or JSON."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from square.errors import SquareError
from square.folder.hits import Hit, Hits
from square.index import Index
from square.system.progress import bar, log, plural

# Of a catalogue with more columns, a table shows only the title, the price and what was filtered on.
MAX_COLUMNS = 6


def print_hits(hits: Hits, index: Index, as_json: bool, explain: bool) -> None:
    if explain and (written := hits.outcome.caption):
        log.info(f"Caption: {written.caption}")
        log.info(f"Reference caption: {written.reference_caption}")
    if as_json:
        for hit in hits:
            print(json.dumps(_record(hit, bool(index.columns), explain)))
    elif explain or sys.stdout.isatty():
        sys.stdout.write(_table(hits, _columns(hits, index), explain))
    else:
        # The very bytes of each name, so that the next program can open it.
        sys.stdout.buffer.write(b"".join(os.fsencode(hit.path) + b"\n" for hit in hits))


def print_answers(
    queries: Sequence[Mapping[str, Any]], answers: Iterable[Hits | SquareError], columns: bool, explain: bool
) -> None:
    failed = []
    with bar("searching", len(queries), "query") as progress:
        for query, hits in zip(queries, answers, strict=True):
            if isinstance(hits, SquareError):
                failed.append(f"{query['id']}: {hits}")
                answer: dict[str, Any] = {"results": [], "error": str(hits)}
            else:
                answer = {"results": [{"id": hit.id, **_record(hit, columns, explain)} for hit in hits]}
            print(json.dumps({"id": query["id"], **answer}))
            progress.update()
    if failed:
        raise SquareError(
            f"{plural(len(failed), 'query', 'queries')} of {len(queries):,} failed, first {failed[0]}"
        )


def _record(hit: Hit, columns: bool, explain: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"path": str(hit.path), "score": hit.score, "fits": hit.fits}
    if explain:
        record["terms"] = hit.terms
    if columns:
        record["columns"] = hit.columns
    if hit.others:
        folder = hit.path.parents[hit.id.count("/")]
        record["others"] = [str(folder / name) for name in hit.others]
    return record


def _columns(hits: Hits, index: Index) -> list[str]:
    if len(index.columns) <= MAX_COLUMNS or not (catalogue := index.catalogue(index.gallery)):
        return index.columns
    chosen = filter(None, (catalogue.table.title, catalogue.table.price, *hits.filtered))
    return list(dict.fromkeys(chosen)) or index.columns[:MAX_COLUMNS]


def _table(hits: Hits, columns: list[str], explain: bool) -> str:
    from square.evaluation.tables import Cell, Table, terminal

    terms = list(hits[0].terms) if explain and hits else []
    verdict = ["fits"] if any(hit.fits is not None for hit in hits) else []
    rows: list[list[Cell]] = [
        [
            n,
            hit.score,
            *(hit.terms[term] for term in terms),
            *(_cell(hit.fits) for _ in verdict),
            str(hit.path) + f" (and {len(hit.others)} like it)" * bool(hit.others),
            *(_cell(hit.columns.get(name)) for name in columns),
        ]
        for n, hit in enumerate(hits, 1)
    ]
    return terminal(Table(["#", "score", *terms, *verdict, "path", *columns], rows))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else text[:39] + "…"

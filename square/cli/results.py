"""Prints a folder search's results: a table, plain paths or JSON."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from square.errors import SquareError
from square.index import Index
from square.index.collection import FolderCollection
from square.index.hits import Hit, Hits
from square.item import box_text
from square.system.progress import bar, log, plural

# Of a catalogue with more columns, a table shows only the title, the price and what was filtered on.
MAX_COLUMNS = 6


def print_hits(hits: Hits, index: Index, as_json: bool, explain: bool) -> None:
    written = hits.outcome.caption
    if explain and written:
        log.info(f"Caption: {written.caption}")
    if explain and written and written.reference_caption:
        log.info(f"Reference caption: {written.reference_caption}")
    collection = index.storage.collection()
    if as_json:
        for hit in hits:
            print(json.dumps(_record(hit, collection, explain)))
    elif explain or sys.stdout.isatty():
        facts = collection.selection.named_facts(hits.outcome.query.where)
        sys.stdout.write(_table(hits, _columns(hits, collection), facts, explain))
    else:
        sys.stdout.buffer.write(b"".join(map(_line, hits)))


def print_batch(
    queries: Sequence[Mapping[str, Any]], answers: Iterable[Hits | SquareError], index: Index, explain: bool
) -> None:
    collection, failed = index.storage.collection(), []
    with bar("searching", len(queries), "query") as progress:
        for query, hits in zip(queries, answers, strict=True):
            if isinstance(hits, SquareError):
                failed.append(f"{query['id']}: {hits}")
                answer: dict[str, Any] = {"results": [], "error": str(hits)}
            else:
                answer = {"results": [{"id": hit.id, **_record(hit, collection, explain)} for hit in hits]}
            print(json.dumps({"id": query["id"], **answer}))
            progress.update()
    if failed:
        raise SquareError(
            f"{plural(len(failed), 'query', 'queries')} of {len(queries):,} failed, first {failed[0]}"
        )


def _line(hit: Hit) -> bytes:
    """The very bytes of the name, so that the next program can open it. A video's time follows a tab."""
    return os.fsencode(f"{hit.path}\t{hit.moment}\n" if hit.moment else f"{hit.path}\n")


def _record(hit: Hit, collection: FolderCollection, explain: bool) -> dict[str, Any]:
    record: dict[str, Any] = {"path": str(hit.path), "score": hit.score, "fits": hit.fits}
    record |= {"box": hit.box, "time": hit.time, "until": hit.until}
    record["photo"] = hit.photo
    if explain:
        record["terms"] = hit.terms
    if collection.selection.catalogue:
        record["columns"] = hit.columns
    if hit.others:
        record["others"] = [str(collection.item(name).path) for name in hit.others]
    return record


def _columns(hits: Hits, collection: FolderCollection) -> list[str]:
    if collection.selection.catalogue is None:
        return []
    table = collection.selection.catalogue.table
    if len(table.columns) <= MAX_COLUMNS:
        return list(table.columns)
    chosen = filter(None, (table.title, table.price, *hits.filtered))
    return list(dict.fromkeys(chosen)) or list(table.columns)[:MAX_COLUMNS]


def _table(hits: Hits, columns: list[str], facts: list[str], explain: bool) -> str:
    """`columns` are the catalogue's, and `facts` the photos' own."""
    from square.evaluation.tables import Cell, Table, terminal

    terms = list(hits[0].terms) if explain and hits else []
    verdict = ["fits"] if any(hit.fits is not None for hit in hits) else []
    details = {
        "time": [hit.moment for hit in hits],
        "box": [box_text(hit.box) if hit.box else "" for hit in hits],
    }
    details |= {name: [_cell(_fact(hit.photo, name)) for hit in hits] for name in facts}
    details = {name: cells for name, cells in details.items() if any(cells)}
    rows: list[list[Cell]] = []
    for rank, hit in enumerate(hits, 1):
        row: list[Cell] = [rank, hit.score, *(hit.terms[term] for term in terms)]
        if verdict:
            row.append(_cell(hit.fits))
        row.append(f"{hit.path} (and {len(hit.others)} like it)" if hit.others else str(hit.path))
        row += [cells[rank - 1] for cells in details.values()]
        rows.append([*row, *(_cell(hit.columns.get(name)) for name in columns)])
    return terminal(Table(["#", "score", *terms, *verdict, "path", *details, *columns], rows))


def _fact(photo: Mapping[str, Any], name: str) -> object:
    if name == "keywords":
        return "; ".join(photo.get(name, ()))
    if name == "taken" and "taken_from" in photo:
        known_length = {"year": 4, "month": 7}.get(photo.get("precision", ""), 10)
        return f"{photo['taken'][:known_length]}, from {photo['taken_from']}"
    return photo.get(name)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 40 else text[:39] + "…"

"""Finds the images that are missing or do not decode, and takes them out of a data set."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from more_itertools import chunked

from square.datasets.base import Part
from square.errors import ImageError
from square.item import Item
from square.pictures import images
from square.query import Query
from square.system.cache import database
from square.system.files import fingerprint
from square.system.progress import bar

MISSING = "missing"
# Only successes are remembered: a failure may be a permission or a drive, and may pass.
SCHEMA = "CREATE TABLE IF NOT EXISTS decodes (key TEXT PRIMARY KEY) WITHOUT ROWID"


def needed(parts: Iterable[Part]) -> list[Item]:
    """Every picture of the galleries and the queries, once."""
    found: dict[Item, None] = {}
    for part in parts:
        found |= dict.fromkeys([*part.items, *(item for query in part.queries for item in query.pictures)])
    return list(found)


def damaged(items: list[Item], cache: Path) -> dict[Item, str]:
    """The items that cannot be used, each with `MISSING` or the decoder's reason."""
    faults: dict[Item, str] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool, bar("checking", len(items), "image") as progress:
        for group in chunked(items, 256):
            faults |= _damaged_in(group, cache, pool)
            progress.update(len(group))
    return faults


def _damaged_in(items: list[Item], cache: Path, pool: ThreadPoolExecutor) -> dict[Item, str]:
    faults, keys = {}, {}
    for item in items:
        try:
            status = item.path.stat()
            keys[item] = fingerprint([str(item.path), status.st_size, status.st_mtime_ns, item.view.crop])
        except OSError as error:
            faults[item] = MISSING if isinstance(error, FileNotFoundError) else str(error.strerror)
    if not keys:
        return faults
    with database(cache / "decodes.sqlite", SCHEMA) as db:
        has_decoded = "SELECT 1 FROM decodes WHERE key=?"
        untried = [item for item, key in keys.items() if not db.execute(has_decoded, (key,)).fetchone()]
        faults |= {item: why for item, why in zip(untried, pool.map(_fault, untried), strict=True) if why}
        sound = [(keys[item],) for item in untried if item not in faults]
        db.executemany("INSERT OR IGNORE INTO decodes VALUES (?)", sound)
    return faults


def _fault(item: Item) -> str:
    if not item.path.is_file():
        return "not a readable file"
    try:
        images.load(item.path, replace(item.view, pad=False), side=32)
    except ImageError as error:
        return error.reason
    return ""


def without(part: Part, faults: dict[Item, str]) -> Part:
    """Drops the items, and the queries that lose a picture. A lost target is then a miss."""
    lost = {item.id for item in part.items if item in faults}

    def kept(ids: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return None if ids is None else tuple(key for key in ids if key not in lost)

    def trimmed(query: Query) -> Query:
        return replace(query, candidates=kept(query.candidates), subset=kept(query.subset))

    queries = [trimmed(query) for query in part.queries if faults.keys().isdisjoint(query.pictures)]
    return Part(part.name, [item for item in part.items if item.id not in lost], queries)

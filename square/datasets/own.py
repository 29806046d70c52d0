"""A user's own data set: images/ and queries.jsonl."""

import os
import posixpath
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from square.data import boxed
from square.datasets.base import TASKS, Label, Part, Source
from square.datasets.benchmark import Annotations
from square.errors import SquareError
from square.folder.scan import Scan, scan
from square.item import Item
from square.query import Query
from square.system.fields import as_keep, as_text, as_texts
from square.system.files import clean_text, read_jsonl
from square.system.progress import log, plural, printable

KEYS = ("id", "reference", "text", "targets", "group", "task", "avoid", "keep", "box")
# What other formats call them. Ignoring one of these would silently change the query.
SYNONYMS = {
    **dict.fromkeys(("image", "images", "ref", "candidate", "reference_image", "source"), "reference"),
    **dict.fromkeys(("caption", "query", "modification", "relative_caption", "prompt"), "text"),
    **dict.fromkeys(("labels", "positives", "ground_truth", "gt", "target_image", "answers"), "targets"),
}


def load(root: Path, source: Source) -> Annotations:
    path = root / "queries.jsonl"
    layout = "a data set is a folder with images/ and queries.jsonl"
    if not path.exists():
        raise SquareError(f"{root} has no {path.name}; {layout}")
    found = scan(root / "images") if (root / "images").is_dir() else None
    # A dry run needs the queries alone.
    lacks = "" if found and found.names else f"{root / 'images'} holds no images"
    lacks = lacks if found else f"{root} has no images/; {layout}"
    gallery = _Gallery(root / "images", found or Scan(), source.skip_missing or bool(lacks))
    queries, labels = [], {}
    lines: dict[str, int] = {}
    unused: set[str] = set()
    for number, record in read_jsonl(path):
        try:
            unused |= _other_keys(record)
            query, label = _query(record, gallery)
            if lines.setdefault(query.id, number) != number:
                raise SquareError(f"the query id {query.id!r} is already used on line {lines[query.id]}")
        except SquareError as error:
            raise SquareError(f"{path}, line {number}: {error}") from None
        queries.append(query)
        if label.targets:
            labels[query.id] = label
    if not queries:
        raise SquareError(f"{path} holds no queries")
    if unused:
        log.info("%s: square does not use %s", printable(path), ", ".join(map(repr, sorted(unused))))
    items = list(gallery.items.values())
    if any(query.traits.person for query in queries):
        items = _padded(items)
        queries = [replace(query, references=tuple(_padded(list(query.references)))) for query in queries]
    return Annotations([Part("all", items, queries)], labels, lacks)


def _padded(items: list[Item]) -> list[Item]:
    return [replace(item, view=replace(item.view, pad=True)) for item in items]


class _Gallery:
    """Finds images by id, however an operating system spells the path."""

    def __init__(self, folder: Path, found: Scan, skip_missing: bool) -> None:
        if found.ignored:
            kinds = printable(", ".join(sorted(found.ignored)))
            log.info(
                "%s: left out %s (%s)", printable(folder), plural(found.ignored.total(), "other file"), kinds
            )
        self.folder, self.skip_missing = folder, skip_missing
        # What could not be read stays in, so that it is reported and never dropped in silence.
        self.items = {name: Item(name, folder / name) for name in (*found.names, *found.unreadable)}
        # File names are UTF-8 even where the locale says otherwise.
        self._spellings = {
            _plain(os.fsencode(name).decode(errors="surrogateescape")): self.items[name]
            for name in sorted(self.items)
        }

    def find(self, name: str) -> Item:
        plain = _plain(name)
        if item := self.items.get(name) or self._spellings.get(plain):
            return item
        if self.skip_missing and plain.isprintable() and not os.path.lexists(self.folder / plain):
            return self.items.setdefault(plain, Item(plain, self.folder / plain))
        stem = Path(plain).stem.casefold()
        alike = sorted(other for other in self.items if Path(other).stem.casefold() == stem)
        fix = f"did you mean {alike[0]!r}?" if alike else "correct it, or pass --skip-missing"
        raise SquareError(f"unknown image {name!r} (ids are paths inside images/); {fix}")


def _plain(name: str) -> str:
    return posixpath.normpath(clean_text(name).replace("\\", "/"))


def _other_keys(record: dict[str, Any]) -> set[str]:
    """Keys of the user's own, which are allowed unless they look like a misspelling of a key left out."""
    others = record.keys() - set(KEYS)
    for key in sorted(others):
        plain = key.strip().lower()
        for meant in [SYNONYMS[plain]] if plain in SYNONYMS else get_close_matches(plain, KEYS, 1, 0.7):
            if meant not in record:
                raise SquareError(f"unknown key {key!r}; did you mean {meant!r}?")
    return others


def _query(record: dict[str, Any], gallery: _Gallery) -> tuple[Query, Label]:
    key, task = (
        as_text(record.get("id"), "id").strip(),
        as_text(record.get("task"), "task").strip().lower() or "general",
    )
    if not key:
        raise SquareError('a query needs an "id"')
    if task not in TASKS:
        raise SquareError(f"unknown task {task!r}; choose from {', '.join(TASKS)}")
    named, box = list(map(gallery.find, as_texts(record.get("reference"), "reference"))), record.get("box")
    references = tuple(dict.fromkeys(boxed(named, box if box == box else None)))
    targets = tuple(
        dict.fromkeys(gallery.find(name).id for name in as_texts(record.get("targets"), "targets"))
    )
    exclude = frozenset(item.id for item in references)
    if both := exclude.intersection(targets):
        raise SquareError(f"{min(both)!r} is both reference and target, but a reference is never a result")
    text, avoid = (
        clean_text(as_text(record.get("text"), "text")),
        tuple(map(clean_text, as_texts(record.get("avoid"), "avoid"))),
    )
    query = Query(key, references, text, task, exclude, avoid=avoid, keep=as_keep(record.get("keep")))
    return query, Label(
        targets, tuple(dict.fromkeys(map(clean_text, as_texts(record.get("group"), "group"))))
    )

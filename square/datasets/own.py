"""A user's own data set: images/ and queries.jsonl."""

import os
import posixpath
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from square.datasets.base import Label, Part, Source
from square.datasets.benchmark import Annotations
from square.errors import SquareError
from square.folder.scan import Scan, scan
from square.item import Item, is_video
from square.parsing import Found, parse_query, usual_name
from square.query import FIELDS, Query
from square.system.files import clean_text, read_jsonl
from square.system.progress import log, plural, printable
from square.values import as_clean_texts, as_text, as_texts, is_blank

_LAYOUT = "a data set is a folder with images/ and queries.jsonl"
# A data set has no catalogue, so its lines name no product.
KEYS = ("id", "targets", "group", *(name for name in FIELDS if name != "product"))
# A key of the user's own that is much like one of these is taken for a misspelling.
_OFTEN_MISSPELT = ("id", "reference", "text", "targets", "group", "task", "avoid", "keep", "box")
# What other formats call them. Ignoring one of these would silently change the query.
SYNONYMS = {
    **dict.fromkeys(("ref", "candidate", "reference_image", "source"), "reference"),
    **dict.fromkeys(("query", "modification", "relative_caption", "prompt"), "text"),
    **dict.fromkeys(("labels", "positives", "ground_truth", "gt", "target_image", "answers"), "targets"),
}


def load(root: Path, source: Source) -> Annotations:
    path = root / "queries.jsonl"
    if not path.exists():
        raise SquareError(f"{root} has no {path.name}; {_LAYOUT}")
    # Without images it can still serve a dry run, or score a submission.
    files, lacks = _list_images(root)
    images = _ImageFinder(root / "images", files, source.skip_missing or bool(lacks))
    queries, labels = _read_queries(path, images)
    items = list(images.items.values())
    if any(query.traits.person for query in queries):
        # Persons are padded to a square, so that no crop cuts off a body.
        items = list(map(_padded, items))
        queries = [query.with_pictures(_padded) for query in queries]
    return Annotations([Part("all", items, queries)], labels, lacks)


def _list_images(root: Path) -> tuple[Scan, str]:
    """The files, and what is wrong if there are none."""
    folder = root / "images"
    if not folder.is_dir():
        return Scan(), f"{root} has no images/; {_LAYOUT}"
    files = scan(folder)
    if files.ignored:
        kinds = ", ".join(sorted(files.ignored))
        log.info(printable(f"{folder}: left out {plural(files.ignored.total(), 'other file')} ({kinds})"))
    return files, "" if files.names else f"{folder} holds no images"


def _read_queries(path: Path, images: "_ImageFinder") -> tuple[list[Query], dict[str, Label]]:
    queries, labels = [], {}
    line_of: dict[str, int] = {}
    unused: set[str] = set()
    for number, line in read_jsonl(path):
        try:
            record, other_keys = _split_keys(line)
            query, label = _read_line(record, images)
            if query.id in line_of:
                raise SquareError(f"the query id {query.id!r} is already used on line {line_of[query.id]}")
        except SquareError as error:
            raise SquareError(f"{path}, line {number}: {error}") from None
        line_of[query.id] = number
        unused.update(other_keys)
        queries.append(query)
        if label.targets:
            labels[query.id] = label
    if not queries:
        raise SquareError(f"{path} holds no queries")
    if unused:
        log.info("%s: square does not use %s", printable(path), ", ".join(map(repr, sorted(unused))))
    if any(query.caption and not query.text for query in queries):
        log.warning(
            printable(f'{path}: a "caption" describes the wanted picture; what should differ is "text".')
        )
    return queries, labels


def _split_keys(line: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The values that square reads, and the user's own keys. One that resembles a missing key is an error."""
    record = {key: value for key, value in line.items() if key in KEYS and not is_blank(value)}
    other_keys = []
    for key in sorted(line.keys() - set(KEYS)):
        name = usual_name(key)
        if name in KEYS and name not in record:
            record[name] = line[key]
            continue
        alike = [SYNONYMS[name]] if name in SYNONYMS else get_close_matches(name, _OFTEN_MISSPELT, 1, 0.8)
        if alike and alike[0] not in map(usual_name, line):
            raise SquareError(f"unknown key {key!r}; did you mean {alike[0]!r}?")
        other_keys.append(key)
    return record, other_keys


def _read_line(record: dict[str, Any], images: "_ImageFinder") -> tuple[Query, Label]:
    record["id"] = as_text(record.get("id"), "id").strip()
    if not record["id"]:
        raise SquareError('a query needs an "id"')
    target_names = as_texts(record.pop("targets", None), "targets")
    groups = as_clean_texts(record.pop("group", None), "group")
    query = parse_query(record, images)
    targets = [images.find(name).item.id for name in target_names]
    if clashing := {item.id for item in query.references}.intersection(targets):
        raise SquareError(
            f"{min(clashing)!r} is both reference and target, but a reference is never a result"
        )
    if left_out := query.exclude.intersection(targets):
        log.warning(
            printable(f"Query {query.id} leaves out its target {min(left_out)}, which counts as missed.")
        )
    return query, Label(tuple(dict.fromkeys(targets)), tuple(dict.fromkeys(groups)))


def _padded(item: Item) -> Item:
    return item.with_view(pad=True)


class _ImageFinder:
    """Finds images by id, however an operating system spells the path."""

    def __init__(self, folder: Path, files: Scan, skip_missing: bool) -> None:
        self.folder, self.skip_missing = folder, skip_missing
        # What could not be read stays in, so that it is reported and never dropped in silence.
        self.items = {name: Item(name, folder / name) for name in (*files.names, *files.unreadable)}
        # File names are UTF-8 even where the locale says otherwise.
        self._spellings = {
            _plain(os.fsencode(name).decode(errors="surrogateescape")): self.items[name]
            for name in sorted(self.items)
        }

    def find(self, picture: Any) -> Found:
        name = as_text(picture, "reference")
        if is_video(name) and _plain(name) in self._videos:
            return Found(Item(_plain(name), self.folder / self._videos[_plain(name)]))
        item = self._known(name) or self._missing(name)
        return Found(item, [item.id])

    @cached_property
    def _videos(self) -> dict[str, str]:
        """A video's frame may be a reference, although the gallery holds no videos."""
        names = scan(self.folder, videos=True).names if self.folder.is_dir() else []
        return {_plain(name): name for name in names if is_video(name)}

    def find_product(self, name: str) -> Found:
        raise SquareError("a data set has no products")

    def ids_of(self, name: str) -> list[str]:
        item = self._known(name)
        return [item.id] if item else []

    def _known(self, name: str) -> Item | None:
        return self.items.get(name) or self._spellings.get(_plain(name))

    def _missing(self, name: str) -> Item:
        plain = _plain(name)
        if self.skip_missing and plain.isprintable() and not os.path.lexists(self.folder / plain):
            return self.items.setdefault(plain, Item(plain, self.folder / plain))
        stem = Path(plain).stem.casefold()
        alike = sorted(other for other in self.items if Path(other).stem.casefold() == stem)
        fix = f"did you mean {alike[0]!r}?" if alike else "correct it, or pass --skip-missing"
        raise SquareError(f"unknown image {name!r} (ids are paths inside images/); {fix}")


def _plain(name: str) -> str:
    return posixpath.normpath(clean_text(name).replace("\\", "/"))

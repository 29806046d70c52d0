"""The helpers with which each entry point once made its own query."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from square.item import Item
from square.parsing import Found, parse_query, with_boxes
from square.query import FIELDS, TASKS, Query
from square.values import as_boxes, as_clean_texts, as_fraction, as_text, as_texts, is_blank

__all__ = ["as_keep", "as_text", "as_texts"]

MAX_REFERENCES, MAX_AVOID, MAX_MARKED = (FIELDS[name].limit for name in ("reference", "avoid", "like"))
TASK_NAMES = tuple(TASKS)

Files = str | Path | Sequence[str | Path] | None


class _Files:
    def find(self, picture: Any) -> Found:
        return Found(Item(str(picture), Path(picture).expanduser()))

    def find_product(self, name: str) -> Found:
        return self.find(name)

    def ids_of(self, name: str) -> list[str]:
        return [name]


def make_query(
    image: Files = None,
    text: str | None = None,
    avoid: str | Sequence[str] = (),
    keep: float | None = None,
    box: Any = None,
    like: Files = None,
    unlike: Files = None,
) -> Query:
    record = {"image": image, "text": text, "avoid": avoid, "keep": keep, "box": box}
    return parse_query(record | {"like": like, "unlike": unlike}, _Files())


def avoiding(self: Query, more: str | Sequence[str]) -> Query:
    return replace(self, avoid=(*self.avoid, *things(more)))


def things(given: str | Sequence[str]) -> tuple[str, ...]:
    return as_clean_texts(given, "avoid")


def boxed(references: Sequence[Item], boxes: Any) -> tuple[Item, ...]:
    return tuple(with_boxes(references, [] if is_blank(boxes) else as_boxes(boxes, "box")))


def as_keep(value: Any) -> float | None:
    return None if is_blank(value) else as_fraction(value, "keep")

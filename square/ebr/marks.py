"""Reads the tiles' numbers, or marks, from the values that a model lists. None means that it is not clear."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from square.mllms.reading import field_name

_TILE = "image|img|picture|pic|photo|candidate|tile|frame|item|option|number|no|id"
# What may stand before a mark, as in `image 7`, `candidate_7` or `no. 7`.
LABEL = rf"\b(?:{_TILE})[. _-]{{0,2}}#?"
NUMBER = r"-?\d{1,6}(?!\d|\.\d|%)"
# A bare number is no mark if a word or another number follows it: "2 dogs", "1. Image 7", "3, 4".
_LEADING_MARK = re.compile(
    rf"\W*?(?:{LABEL}({NUMBER})|({NUMBER})(?! *[^\W\d]|[.):] *{LABEL}\d| *[,>=] *\d))", re.IGNORECASE
)
_LABELLED_MARK = re.compile(rf"(?:{LABEL}|#)({NUMBER})", re.IGNORECASE)
# The fields of an entry such as {"rank": 1, "candidate": 7, "score": 0.9}.
_MARK_FIELD = re.compile(rf"(?:{_TILE}|index|idx|label|mark|num|n)(?:_?(?:id|number|num|no|index))?")
_RANK_FIELD = re.compile("rank|ranking|place|position|order")
_SCORE_FIELD = re.compile(r"(?:\w+_)?(?:score|confidence|similarity|relevance|rating)")


def mark_of(value: Any) -> int | None:
    """The tile that one entry names: 7, "7", "Image 7: two dogs", [7, 0.9] or {"id": 7}."""
    if isinstance(value, dict):
        marks = {mark_of(inner) for inner in _values(value, _MARK_FIELD)} - {None}
        return marks.pop() if len(marks) == 1 else None
    if isinstance(value, list):
        # Two whole numbers may be a tie, a rank and a mark, or a mark and a score.
        is_annotated = value and not any(isinstance(other, int | list) for other in value[1:])
        return mark_of(value[0]) if is_annotated else None
    text = str(value).removesuffix(".0")
    if leading := _LEADING_MARK.match(text):
        return int(leading[1] or leading[2])
    labelled = _LABELLED_MARK.findall(text)
    return int(labelled[0]) if len(labelled) == 1 else None


def marks_of(entries: Sequence[Any]) -> list[int] | None:
    """The tiles that a list names, best first. Entries that give their rank or score are ordered by it."""
    if len(entries) == 1 and isinstance(entries[0], list):
        entries = entries[0]
    # An entry such as "..." names nothing.
    entries = [entry for entry in entries if re.search(r"\d", str(entry))]
    marks = [mark for mark in map(mark_of, entries) if mark is not None]
    if len(marks) < len(entries):
        return None
    if ranks := _column(entries, _RANK_FIELD):
        return _ordered_by(marks, ranks)
    if scores := _column(entries, _SCORE_FIELD):
        by_score = _ordered_by(marks, [-score for score in scores])
        # A list in the grid's order only gives scores. Any other list is an order, which they must support.
        return by_score if marks in (by_score, sorted(marks)) else None
    return marks


def marks_of_mapping(mapping: Mapping[str, Any]) -> list[int] | None:
    """Reads {"1": "Image 7"} as places and {"7": 0.9} as scores. {"1": 7} could be either."""
    if all(_LABELLED_MARK.match(str(value)) for value in mapping.values()):
        return marks_of([{"rank": mark_of(key), "id": value} for key, value in mapping.items()])
    if any(isinstance(value, float) and not value.is_integer() for value in mapping.values()):
        return marks_of([{"id": key, "score": value} for key, value in mapping.items()])
    return None


def without_shared_label(entries: Sequence[Any]) -> Sequence[Any]:
    """Reads ["Bild 3", "Bild 1"] as ["3", "1"]: a word that starts every entry is a label."""
    matches = [re.fullmatch(r"([^\W\d]+)\W*(\d+)", str(entry)) for entry in entries]
    labelled = [match for match in matches if match]
    labels = {match[1].lower() for match in labelled}
    if len(labelled) < len(entries) or len(labels) != 1:
        return entries
    (label,) = labels
    names_a_tile = not _RANK_FIELD.fullmatch(label) and not _SCORE_FIELD.fullmatch(label)
    return [match[2] for match in labelled] if names_a_tile else entries


def _values(entry: Mapping[str, Any], name: re.Pattern[str]) -> list[Any]:
    return [value for key, value in entry.items() if name.fullmatch(field_name(key))]


def _column(entries: Sequence[Any], name: re.Pattern[str]) -> list[float]:
    """Each entry's number in the field of this name. It is empty unless they all have one."""
    numbers = []
    for entry in entries:
        values = _values(entry, name) if isinstance(entry, dict) else []
        number = re.search(r"-?\d+(?:\.\d+)?", str(values[:1]))
        if not number:
            return []
        numbers.append(float(number[0]))
    return numbers


def _ordered_by(marks: list[int], keys: list[float]) -> list[int]:
    return [marks[index] for index in sorted(range(len(marks)), key=keys.__getitem__)]

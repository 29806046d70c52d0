"""Turns whatever a model says about a grid into a permutation: as JSON first, and only then as prose."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from square.data import AnswerStatus
from square.ebr.marks import marks_of, marks_of_mapping, without_shared_label
from square.ebr.prose import agreed, ranking_in_prose
from square.mllms.reading import Json, find_json, is_correction, object_schema, without_thoughts

_MARKS = {"type": "array", "items": {"type": "integer"}}
# What the built-in prompt asks for.
RANKING_SCHEMA = object_schema(wanted={"type": "string"}, ranking=_MARKS, fits=_MARKS)
# Where the object has no "ranking", these names for a list say that it is one, and these that it is not.
_RANKING_NAME = re.compile("rank|order|sorted|best|top|answer|result|candidates|images|indices")
_OTHER_NAME = re.compile("fits|^worst|worst_(?:to|first)|reject|original|initial|seen|score|rating|^ranks$")
_RANKING_LIST = re.compile(r'"ranking"\s*:\s*\[')
# A bare list of numbers must end its line, or "one that fits: 2 dogs" would be a verdict.
_VERDICT = re.compile(
    r"\bfits\b[\"'* ]{0,4}[:=][* ]*(\[[^\[\]]*\]|none\b|\d[\d, ]*\.?\r?$)", re.MULTILINE | re.IGNORECASE
)


@dataclass(frozen=True)
class Order:
    """Positions in the first pass, best first."""

    positions: list[int]
    status: AnswerStatus = AnswerStatus.CLEAN
    # How many of them the model named. The others follow in their old order.
    listed: int = 0
    # Those that the model says really fit. None where it gave no verdict.
    fits: frozenset[int] | None = None


@dataclass(frozen=True)
class _Said:
    """The marks that an answer ranks, and those that it says fit."""

    ranking: list[int]
    fits: list[int] | None = None


def parse_order(answer: str, count: int) -> Order:
    """An answer that holds no ranking, or that could mean more than one, is unusable."""
    # Chinese models may write full-width digits and brackets.
    text = unicodedata.normalize("NFKC", without_thoughts(answer) or "")
    # The repair library would take `#3` for the start of a comment.
    text = re.sub(r"([\[,]\s*)#(?=\d)", r"\1", text)
    said = _read_json(text, count) or _read_prose(text, count)
    listed = _positions(said.ranking, count)
    # Marks start at 1. These may be marks, or places that are counted from 0.
    counts_from_zero = sorted(said.ranking) == list(range(count))
    if not listed or counts_from_zero:
        return Order(list(range(count)), AnswerStatus.UNUSABLE)
    status = AnswerStatus.CLEAN if len(said.ranking) == len(listed) == count else AnswerStatus.REPAIRED
    rest = [position for position in range(count) if position not in listed]
    fits = None if said.fits is None else frozenset(_positions(said.fits, count))
    return Order(listed + rest, status, len(listed), fits)


def consensus(orders: Sequence[Order]) -> Order:
    """Borda count over the usable orders. Ties keep the first pass's order. A majority decides a fit."""
    usable = [order for order in orders if order.status != AnswerStatus.UNUSABLE]
    candidates = sorted(orders[0].positions)
    if not usable:
        return Order(candidates, AnswerStatus.UNUSABLE)
    points = {position: sum(order.positions.index(position) for order in usable) for position in candidates}
    status = AnswerStatus.CLEAN if worst_status(orders) == AnswerStatus.CLEAN else AnswerStatus.REPAIRED
    verdicts = [order.fits for order in usable if order.fits is not None]
    votes = Counter(position for fits in verdicts for position in fits)
    majority = frozenset(position for position, count in votes.items() if count > len(verdicts) / 2)
    return Order(sorted(candidates, key=points.__getitem__), status, fits=majority if verdicts else None)


def worst_status(orders: Iterable[Order]) -> AnswerStatus:
    return max((order.status for order in orders), key=list(AnswerStatus).index)


def _read_json(text: str, count: int) -> _Said | None:
    """What the answer's objects say, whatever the prose around them does. None if they give no ranking."""
    objects = list(find_json(text))
    as_asked = [found for found in objects if found.fields_with("ranking")]
    answers: list[_Said] = []
    for found in as_asked or objects:
        fields = found.fields_with("ranking") or found.fields()
        ranking = _ranking_field(fields, count)
        holds_several = len(_RANKING_LIST.findall(text, found.start, found.end)) > 1
        if ranking is None or holds_several:
            return _Said([])
        if not ranking:
            continue  # The model may have repeated the prompt's empty example.
        if is_correction(text, found.start):
            answers.clear()
        is_cut_off = not found.is_closed and not text.endswith("]")
        answers.append(_Said(ranking, None if is_cut_off else _verdict(fields.get("fits"))))
    if not answers:
        return None
    ranking = agreed([said.ranking for said in answers], count)
    verdicts = {frozenset(said.fits) for said in answers if said.fits is not None}
    return _Said(ranking, list(verdicts.pop()) if len(verdicts) == 1 else None)


def _ranking_field(fields: dict[str, Any], count: int) -> list[int] | None:
    """An object's ranking. It is empty if there is none, and None if there is one that is not clear."""
    ranking = fields.get("ranking")
    if isinstance(ranking, list) and len(ranking) == 1 and isinstance(ranking[0], str):
        ranking = ranking[0]
    if isinstance(ranking, list):
        return marks_of(without_shared_label(ranking))
    if isinstance(ranking, dict):
        return marks_of_mapping(ranking)
    if isinstance(ranking, str):
        return ranking_in_prose(ranking, count)
    # A user's own prompt may ask for it under another name.
    others = []
    for name, value in fields.items():
        marks = marks_of(value) if isinstance(value, list) and not _OTHER_NAME.search(name) else None
        if marks and (_RANKING_NAME.search(name) or len(marks) == count):
            others.append(marks)
    return agreed(others, count)


def _verdict(value: Any) -> list[int] | None:
    if isinstance(value, list):
        return None if any(isinstance(entry, bool) for entry in value) else marks_of(value)
    if re.fullmatch(r"none|\d[\d, ]*", str(value)):
        return _numbers(str(value))
    return None


def _read_prose(text: str, count: int) -> _Said:
    def as_plain_list(array: Json) -> str | None:
        marks = marks_of(array.value) if isinstance(array.value, list) else None
        return str(marks) if marks and len(marks) > 1 else None

    text = _with_json_replaced(text, "[", as_plain_list)
    # The objects that are left hold no ranking, and their numbers must not be taken for one.
    text = _with_json_replaced(text, "{", lambda _: "\n")
    verdicts = _VERDICT.findall(text)
    fits = _numbers(verdicts[-1]) if verdicts else None
    return _Said(ranking_in_prose(_VERDICT.sub("", text), count), fits)


def _with_json_replaced(text: str, bracket: str, replacement: Callable[[Json], str | None]) -> str:
    for found in reversed(list(find_json(text, bracket))):
        if new := replacement(found):
            text = text[: found.start] + new + text[found.end :]
    return text


def _numbers(text: str) -> list[int]:
    return [int(digits[:6]) for digits in re.findall(r"-?\d+", text)]


def _positions(marks: Iterable[int], count: int) -> list[int]:
    """The marks counted from 0, without repeats and without those that are not in the grid."""
    return list(dict.fromkeys(mark - 1 for mark in marks if 1 <= mark <= count))

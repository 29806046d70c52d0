"""Turns whatever a model says about a grid into a permutation."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from square.data import AnswerStatus

# A mark is a tile's number, as in `7`, `"#7"` or `image 7`. A run is marks with only separators between them.
_LABEL = r"(?:(?:image|picture|photo|candidate|tile|number|no\.)\s*)?#?"
_MARK = rf"[\"'*]*{_LABEL}-?\d+(?!\d|\.\d|%)[\"'*]*"
_RUN = re.compile(
    rf"(?<![\w.]){_MARK}(?:(?:\s*(?:[,;>，、→]|->)\s*(?:and |then )?|\s+(?:and |then )?){_MARK})*"
)
_BRACKETED = re.compile(rf"\[\s*({_RUN.pattern})\s*,?\s*(?:\]|$)")
_LIST_ITEM = re.compile(rf"^\W*(?:\d+[.):]|[-*•])\s+({_MARK})", re.MULTILINE)
_ENDS_IN_NUMBER = re.compile(r"\d\W*$")
_HEADING = re.compile(r"(?:ranking|answer|order)\W{0,4}[:=]")
# A bare list of numbers must end its line, or "one that fits: 2 dogs" would be a verdict.
_VERDICT = re.compile(r"\bfits\b[\"'* ]{0,4}[:=][* ]*(\[[^\[\]]*\]|none\b|\d[\d, ]*\.?$)", re.MULTILINE)


@dataclass(frozen=True)
class Order:
    """Positions in the first pass, best first."""

    positions: list[int]
    status: AnswerStatus = AnswerStatus.CLEAN
    # How many of them the model named. The others follow in their old order.
    listed: int = 0
    # Those that the model says really fit. None where it gave no verdict.
    fits: frozenset[int] | None = None


def parse_order(answer: str, count: int) -> Order:
    text = answer.rpartition("</think>")[2].lower()
    marks = _ranked_marks(_VERDICT.sub("", text).strip())
    listed = _positions(marks, count)
    if not listed:
        return Order(list(range(count)), AnswerStatus.UNUSABLE)
    status = AnswerStatus.CLEAN if len(marks) == len(listed) == count else AnswerStatus.REPAIRED
    rest = [position for position in range(count) if position not in listed]
    verdicts = _VERDICT.findall(text)
    fits = frozenset(_positions(_numbers(verdicts[-1]), count)) if verdicts else None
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


def _ranked_marks(text: str) -> list[int]:
    """The ranking in a text. What follows its last heading, such as "Answer:", is tried first."""
    for part in (_HEADING.split(text)[-1], text):
        # Of the longest lists, the last wins, because a model ends with its answer.
        lists = _BRACKETED.findall(part) or [*_RUN.findall(part), " ".join(_LIST_ITEM.findall(part))]
        marks = max(map(_numbers, reversed(lists)), key=len)
        # Numbers scattered through prose are not a ranking.
        is_lone_answer = len(_numbers(part)) == 1 and _ENDS_IN_NUMBER.search(part)
        if len(marks) > 1 or (marks and is_lone_answer):
            return marks
    return []


def _numbers(text: str) -> list[int]:
    return [int(digits[:6]) for digits in re.findall(r"-?\d+", text)]


def _positions(marks: Iterable[int], count: int) -> list[int]:
    """The marks counted from 0, without repeats and without those that are not in the grid."""
    return list(dict.fromkeys(mark - 1 for mark in marks if 1 <= mark <= count))

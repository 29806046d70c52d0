"""Turns whatever a model says about a grid into a permutation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_LABEL = r"(?:(?:image|picture|photo|candidate|tile|number|no\.)\s*)?#?"
_MARK = rf"[\"'*]*{_LABEL}-?\d+(?!\d|\.\d|%)[\"'*]*"
_RUN = re.compile(
    rf"(?<![\w.]){_MARK}(?:(?:\s*(?:[,;>，、→]|->)\s*(?:and |then )?|\s+(?:and |then )?){_MARK})*"
)
_BRACKETED = re.compile(rf"\[\s*({_RUN.pattern})\s*,?\s*(?:\]|$)")
_LIST_ITEM = re.compile(rf"^\W*(?:\d+[.):]|[-*•])\s+({_MARK})", re.MULTILINE)
_LAST = re.compile(r"\d\W*$")
_HEADING = re.compile(r"(?:ranking|answer|order)\W{0,4}[:=]")
# A bare list of numbers must end its line, or "one that fits: 2 dogs" would be a verdict.
_VERDICT = re.compile(r"\bfits\b[\"'* ]{0,4}[:=][* ]*(\[[^\[\]]*\]|none\b|\d[\d, ]*\.?$)", re.MULTILINE)
# From best to worst.
STATUSES = ("clean", "repaired", "unusable")


@dataclass(frozen=True)
class Order:
    """Positions in the first pass, best first."""

    positions: list[int]
    # clean; repaired, if marks were repeated, out of range or missing; unusable, if none was found.
    status: str = "clean"
    # How many of them the model named. The others follow in their old order.
    listed: int = 0
    # Those that the model says really fit. None where it gave no verdict.
    fits: frozenset[int] | None = None


def parse_order(answer: str, count: int) -> Order:
    text = answer.rpartition("</think>")[2].lower()
    verdicts = [[int(n[:6]) for n in re.findall(r"-?\d+", found)] for found in _VERDICT.findall(text)]
    fits = frozenset(mark - 1 for mark in verdicts[-1] if 1 <= mark <= count) if verdicts else None
    marks = _marks(_VERDICT.sub("", text))
    listed = list(dict.fromkeys(mark - 1 for mark in marks if 1 <= mark <= count))
    status = "clean" if len(marks) == len(listed) == count else "repaired" if listed else "unusable"
    rest = [position for position in range(count) if position not in listed]
    return Order(listed + rest, status, len(listed), fits if listed else None)


def consensus(orders: Sequence[Order]) -> Order:
    """Borda count over the usable orders. Ties keep the first pass's order. Most verdicts decide a fit."""
    usable = [order for order in orders if order.status != "unusable"]
    positions = sorted(orders[0].positions, key=lambda p: (sum(o.positions.index(p) for o in usable), p))
    clean = all(order.status == "clean" for order in orders)
    verdicts = [order.fits for order in usable if order.fits is not None]
    most = frozenset(p for p in positions if 2 * sum(p in fits for fits in verdicts) > len(verdicts))
    status = "clean" if clean else "repaired" if usable else "unusable"
    return Order(positions, status, fits=most if verdicts else None)


def _marks(answer: str) -> list[int]:
    text = answer.rpartition("</think>")[2].lower().strip()
    conclusion = _HEADING.split(text)[-1]
    for part in (conclusion, text):
        # A model's last word is its answer, so the last of the longest lists wins.
        found = _BRACKETED.findall(part)[::-1] or [
            " ".join(_LIST_ITEM.findall(part)),
            *_RUN.findall(part)[::-1],
        ]
        marks = max(([int(n[:6]) for n in re.findall(r"-?\d+", run)] for run in found), key=len)
        # Numbers scattered through prose are not a ranking.
        if len(marks) > 1 or (marks and len(re.findall(r"\d+", part)) == 1 and _LAST.search(part)):
            return marks
    return []

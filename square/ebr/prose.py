"""Finds the ranking in an answer that is not JSON. Such an answer often holds other lists of numbers too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from more_itertools import split_when

from square.ebr.marks import LABEL, NUMBER, mark_of, marks_of
from square.mllms.reading import is_correction, lead_in

# A series is marks with only separators between them, as in `3, 1 and 2` or `[3] > [1] > [2]`.
_MARK = rf"[\"'*\[(]{{0,3}}(?:{LABEL}|#)?{NUMBER}[\"'*\])]{{0,3}}"
_SEPARATOR = (
    r"(?: ?(?:[,;、]\s*|(?:>+|[=→≻]|[-=]>) ?)| |(?<=\])(?=\[))(?:and )?(?:then |followed by |finally )?"
)
_SERIES = re.compile(rf"(?<![\w.]){_MARK}(?:{_SEPARATOR}{_MARK})*")
# As in `3-1-4-2`, which could also be a date unless it names every tile.
_CHAIN = re.compile(r"\d{1,6}(?: ?[-–/] ?\d{1,6}){2,}")
# A tile's score after its mark, as in `image 3: 0.9` or `image 3 - 9/10`.
_SCORE = re.compile(r"\d\**(?::| [-–])[* ]+(?:score:? )?(\d+\.\d+|\d+(?=/\d|%))")
# A remark on one mark, as in `3 (two dogs), 1`.
_ASIDE = re.compile(r"(?<=[\d*\]]) ?\([^()\n]*\)")
# `1. ` or `Rank 1: `. Without a label after it, `1: 3` may as well be a candidate and its score.
_NUMBERED_ITEM = re.compile(
    rf"^(?P<indent> *)[#* ]*(?:(?:rank|place) #?\d+\W|\d+(?:st|nd|rd|th)(?: place)?\W|\d+[.)][* ]"
    rf"|\d+[-–:* ]+(?={LABEL}))[-–:* ]*(?P<rest>.+)",
    re.MULTILINE,
)
_ONE_LINE_LIST = re.compile(rf"\b1[.)] {LABEL}\d.* 2[.)] {LABEL}\d.*")
_BULLET = re.compile(
    rf"^(?P<indent> *)(?:[-*•] )?(?P<rest>\**{LABEL}\d+(?!\d|{_SEPARATOR}{_MARK}).*|{_MARK}(?:: \D*| *))$",
    re.MULTILINE,
)
_TABLE = re.compile(r"^(?: *\|.*\n?){3,}", re.MULTILINE)

# What the words before a list say of it.
_ANNOUNCES = re.compile(r"\b(?:rank\w*|order\w*|answer|best|top|closest|sorted|choice|pick)\b|排[序名]")
_DISMISSES = re.compile(
    r"\b(?:why|about|notes?|not|no|none|last|worst|wrong|reject\w*|original|initial)\b|n't"
    # The list goes on from tiles that were named before it.
    rf"|\b(?:followed|then|next|rest|others|remaining)\b|{LABEL}\d"
)
# "Scores: 2, 4, 1, 3" has a number for each tile in turn, unlike "ranking by scores".
_FOR_EACH_TILE = re.compile(r"^(?!.*\b(?:rank(?:ed|ing)|order|sorted)).*\b(?:scores|ratings|ranks)\b")
_BEST_FIRST = re.compile(r"best(?: \w+)?[ -]to[ -](?:the )?worst|worst last")
_WORST_FIRST = re.compile(r"(?:worst|least)(?: \w+)?[ -]to[ -](?:the )?(?:best|most)|worst first|best last")


class _Form(Enum):
    SERIES = auto()
    NUMBERED = auto()
    BULLETS = auto()


class _Claim(IntEnum):
    """How plainly the model offers a list as its ranking."""

    NONE = auto()
    GRID_ORDER = auto()  # A list from 1 upwards, which may only describe each tile in turn.
    IN_PASSING = auto()
    NUMBERED = auto()
    STATED = auto()  # It is announced, or has a line to itself.
    FINAL = auto()


@dataclass(frozen=True)
class _List:
    marks: list[int]
    form: _Form
    start: int
    end: int


def ranking_in_prose(text: str, count: int) -> list[int]:
    """The marks, best first. Empty if there is no ranking, or if lists with an equal claim disagree."""
    text = _ASIDE.sub("", re.sub(r"(?<=\S)[^\S\n]+", " ", text.lower().replace("\r", "")))
    text = _ONE_LINE_LIST.sub(lambda line: re.sub(r"\b(?=\d+[.)] [a-z])", "\n", line[0]), text)
    text = _CHAIN.sub(lambda chain: _with_commas(chain[0], count), text)
    by_claim: dict[_Claim, list[list[int]]] = {}
    for found in _lists(text):
        is_reversed = _WORST_FIRST.search(lead_in(text, found.start))
        marks = found.marks[::-1] if is_reversed else found.marks
        by_claim.setdefault(_claim(found, text, count), []).append(marks)
    strongest = max(by_claim, default=_Claim.NONE)
    if strongest is _Claim.NONE:
        return []
    ranking = agreed(by_claim[strongest], count)
    if strongest is _Claim.STATED and ranking and not _is_whole(ranking, count):
        # "Best matches: 3, 1" may only sum up a numbered list of them all.
        return agreed([ranking, *by_claim.get(_Claim.NUMBERED, [])], count)
    return ranking


def agreed(rankings: Sequence[list[int]], count: int) -> list[int]:
    """The one ranking that these give, or an empty one. Beside a whole ranking, a part of one is a remark."""
    rivals = [marks for marks in rankings if _is_whole(marks, count)] or rankings
    longest = max(rivals, key=len, default=[])
    return longest if all(marks == longest[: len(marks)] for marks in rivals) else []


def _with_commas(chain: str, count: int) -> str:
    marks = [int(number) for number in re.findall(r"\d+", chain)]
    return ", ".join(map(str, marks)) if _is_whole(marks, count) else chain


def _is_whole(marks: list[int], count: int) -> bool:
    return set(marks) >= set(range(1, count + 1))


def _claim(found: _List, text: str, count: int) -> _Claim:
    words = _BEST_FIRST.sub("order", _WORST_FIRST.sub("order", lead_in(text, found.start)))
    is_whole, is_dismissed = _is_whole(found.marks, count), bool(_DISMISSES.search(words))
    is_announced = bool(_ANNOUNCES.search(words)) and not is_dismissed
    if is_dismissed and not is_whole:
        return _Claim.NONE
    if found.form is _Form.SERIES:
        if _FOR_EACH_TILE.search(words):
            return _Claim.NONE
        claim = _claim_of_series(found, text, is_whole, is_announced)
    else:
        claim = _claim_of_items(found, text, is_whole, is_announced)
    return _Claim.FINAL if claim is _Claim.STATED and is_correction(text, found.start) else claim


def _claim_of_series(found: _List, text: str, is_whole: bool, is_announced: bool) -> _Claim:
    line_before = text[text.rfind("\n", 0, found.start) + 1 : found.start]
    line_after = text[found.end : found.end + 200].partition("\n")[0]
    starts_line, ends_line = not re.search(r"\w", line_before), not re.search(r"\w", line_after)
    if len(found.marks) == 1:
        is_only_number = not re.search(r"\d", text[: found.start] + text[found.end :])
        is_answer = ends_line and (is_announced or (starts_line and is_only_number))
        return _Claim.IN_PASSING if is_answer else _Claim.NONE
    ends_clause = not re.match(r" ?\w", line_after)
    # "2 and 4 have the wrong colour" and "all of 1, 2, 3, 4 are shirts" are sentences about tiles.
    if not ends_clause and not is_whole:
        return _Claim.NONE
    if is_announced or (starts_line and ends_line):
        return _Claim.STATED
    if is_whole and found.marks == sorted(found.marks):
        return _Claim.GRID_ORDER if ends_clause else _Claim.NONE
    is_list = len(found.marks) > 2 or text[found.start] == "["
    return _Claim.IN_PASSING if is_whole or is_list else _Claim.NONE


def _claim_of_items(found: _List, text: str, is_whole: bool, is_announced: bool) -> _Claim:
    if is_announced and is_whole:
        return _Claim.STATED
    if found.marks == list(range(1, len(found.marks) + 1)):
        has_remarks = re.search(r"\d\**[: ]+\S", text[found.start : found.end])
        describes_tiles = found.form is _Form.BULLETS and has_remarks and not is_announced
        return _Claim.NONE if describes_tiles else _Claim.GRID_ORDER
    if found.form is _Form.NUMBERED:
        return _Claim.NUMBERED if is_whole else _Claim.IN_PASSING
    # Bullets in rising order go through some of the tiles, good and bad.
    is_ranking = is_announced or (found.marks != sorted(found.marks) and len(found.marks) > 2)
    return _Claim.IN_PASSING if is_whole or is_ranking else _Claim.NONE


def _lists(text: str) -> Iterator[_List]:
    # An item's own number, as in `1) image 3`, is no mark.
    unnumbered = _NUMBERED_ITEM.sub(lambda item: item["rest"].rjust(len(item[0])), text)
    for series in _SERIES.finditer(unnumbered):
        marks = [int(number) for number in re.findall(r"(?<![a-z])-?\d+|\d+", series[0])]
        yield _List(marks, _Form.SERIES, *series.span())
    yield from _itemised(text, _NUMBERED_ITEM, _Form.NUMBERED)
    yield from _itemised(text, _BULLET, _Form.BULLETS)
    for table in _TABLE.finditer(text):
        headings, *rows = (line.strip(" |").split("|") for line in table[0].splitlines())
        if in_table := marks_of([dict(zip(headings, row, strict=False)) for row in rows]):
            yield _List(in_table, _Form.NUMBERED, *table.span())


def _itemised(text: str, pattern: re.Pattern[str], form: _Form) -> Iterator[_List]:
    """The lists with a mark on each line. Lines that are indented further give reasons."""
    lines = list(pattern.finditer(text))
    margin = min((len(line["indent"]) for line in lines), default=0)
    # Numbers that are aligned on the right differ by one space.
    items = [line for line in lines if len(line["indent"]) <= margin + 1]

    places = [_first_number(item[0]) for item in items]

    def starts_another(previous: re.Match[str], item: re.Match[str]) -> bool:
        if form is _Form.NUMBERED:
            counts_down = places == sorted(set(places), reverse=True)
            return _first_number(item[0]) == 1 and not counts_down
        follows_prose = re.search(r"^\w", text[previous.end() : item.start()], re.MULTILINE)
        return bool(follows_prose) or _before_number(previous[0]) != _before_number(item[0])

    for group in split_when(items, starts_another):
        marks = _marks_of_items(group, form)
        if marks and len(marks) > 1:
            yield _List(marks, form, group[0].start(), group[-1].end())


def _marks_of_items(items: list[re.Match[str]], form: _Form) -> list[int] | None:
    """As with a list in JSON, scores order a list that is in the grid's order, and must support any other."""
    if form is _Form.NUMBERED:
        items = sorted(items, key=lambda item: _first_number(item[0]))
    entries = []
    for item in items:
        score = _SCORE.search(item["rest"])
        entries.append({"id": item["rest"], "score": score[1] if score else None})
    return marks_of(entries) if all(mark_of(entry) is not None for entry in entries) else None


def _first_number(line: str) -> int:
    return int(re.findall(r"\d{1,6}", line)[0])


def _before_number(line: str) -> str:
    """An item's bullet and label, which are the same throughout one list."""
    return re.split(r"\d", line)[0]

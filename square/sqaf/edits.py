"""Splits an English text into what it asks for, what it rejects, what it compares and what it holds on to.

A text encoder reads "red instead of blue" as red and blue. Text with no English cue comes through untouched.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from square.query import Query
from square.sqaf import english
from square.sqaf.english import ASPECTS
from square.sqaf.sentence import Sentence

_FACET = {word: facet for facet, words in ASPECTS.items() for word in words.split()}
_OPPOSITE = {one: other for ends in english.SCALES for (one, _), (other, _) in (ends, ends[::-1])}
# The end of a scale that a comparative points to, and the end that a plain adjective names.
_COMPARATIVES = {word: end for ends in english.SCALES for end, words in ends for word in words.split()}
_ADJECTIVES = {word: end for end in _OPPOSITE for word in end.split()}
# A longer text with no reference is a description, in which a "no" is a detail. So is one of a person.
LONG, LONG_PERSON = 25, 12
# Each costs a pass through the text encoder, and a probe.
MAX_UNWANTED, MAX_COMPARISONS = 6, 3


@dataclass(frozen=True)
class Comparison:
    """Results must have more of one thing than the reference has, and less of the other. One may be blank."""

    more: str
    less: str
    # What is compared: "sole" in "a thinner sole".
    of: str = ""

    @property
    def texts(self) -> list[str]:
        return [f"{end} {self.of}".strip() if end else "" for end in (self.more, self.less)]


@dataclass(frozen=True)
class Edit:
    wanted: str
    unwanted: tuple[str, ...] = ()
    # Keys of ASPECTS: those that must stay, and those that must differ.
    kept: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()
    comparisons: tuple[Comparison, ...] = ()

    @property
    def compared_share(self) -> float:
        """How much of the text is comparison: all of "a thinner sole", and little of a long description."""
        compared = {word for one in self.comparisons for word in one.of.split()} | {
            *_COMPARATIVES,
            *_ADJECTIVES,
        }
        others = set(re.findall(r"[\w'-]+", self.wanted.lower())) - compared - english.EMPTY - {"more", "bit"}
        return 1 / (1 + len(others)) ** 2


def read_query(query: Query) -> Edit:
    text, traits = query.text if query.text.strip() else "", query.traits
    words = len(text.split())
    if (traits.person and words > LONG_PERSON) or (not query.references and words > LONG):
        return Edit(text)
    edit = parse(f"same {text}" if traits.text_is_kept else text, bool(query.references))
    # With no reference, a text that the rules would leave nothing of is taken as it was typed.
    return edit if query.references or edit.wanted or edit.unwanted else Edit(text)


@lru_cache(maxsize=1024)
def parse(text: str, has_reference: bool = True) -> Edit:
    """With no reference there is nothing to keep, swap or compare with, so only negations are read."""
    reader = _Reader(text)
    rules = _EDIT_RULES if has_reference else _NEGATION_RULES
    position = 0
    while position < len(reader.words):
        cue, end = reader.cue(position, rules)
        position = rules[cue](reader, position, end) if cue else position + 1
    wanted = reader.remainder() if reader.cut else text
    if has_reference:
        # "Is red" and "has a bow" become what a caption would say.
        wanted = re.sub(
            r"^(?:has|have) ", "with ", re.sub(r"(?i)^(?:is|are) ", "", wanted), flags=re.IGNORECASE
        )
    wanted = wanted if wanted.strip() else ""
    # "Change the bathroom to a bathroom with a tub" does not reject bathrooms.
    unwanted = [phrase for phrase in reader.unwanted if not re.search(rf"\b{re.escape(phrase)}\b", wanted)]
    return Edit(
        wanted,
        tuple(dict.fromkeys(unwanted))[:MAX_UNWANTED],
        frozenset(reader.kept),
        frozenset(reader.changed),
        tuple(dict.fromkeys(reader.comparisons))[:MAX_COMPARISONS],
    )


class _Reader(Sentence):
    """Each rule is given the start and the end of its cue, and returns where reading goes on."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.unwanted: list[str] = []
        self.kept: list[str] = []
        self.changed: list[str] = []
        self.comparisons: list[Comparison] = []

    def idiom(self, start: int, end: int) -> int:
        return end

    def negation(self, start: int, end: int) -> int:
        # "No people in the café" rejects people, and still wants the café.
        if self.words[start] == "no" and self._foreign_no(start):
            return end
        first = self.content_start(end)
        # "Not looking at the camera" rejects the whole action.
        action = self.word(first).endswith("ing") and self.words[end - 1] not in ("no", "without")
        return self.drop(start, self._reject_list(end, whole_clause=action))

    def denial(self, start: int, end: int) -> int:
        has_own_verb = self.word(end) not in english.EMPTY
        return self.drop(start, self._reject_list(end, whole_clause=has_own_verb))

    def prefixed(self, start: int, end: int) -> int:
        self.unwanted.append(self.words[start].removeprefix("non-"))
        return self.drop(start, end)

    def nobody(self, start: int, end: int) -> int:
        if self.word(end) != "else":
            self.unwanted.append("people")
        return self.drop(start, end)

    def replacement(self, start: int, end: int) -> int:
        # In "instead of a mug on a tray", the tray is part of the old picture, so it is not wanted either.
        return self.drop(start, self.clause_end(self._reject(end)))

    def removal(self, start: int, end: int) -> int:
        if not self.opens_clause(start):
            return end
        if self.words[end : end + 2] == ["all", "but"]:
            return self.drop(start, end + 2)
        # "Remove one of the dogs" leaves a dog.
        if self.word(end) in english.NUMBERS:
            return self.drop(start, self._reject_more(self.phrase_end(end)))
        return self.drop(start, self._reject_list(end))

    def absence(self, start: int, end: int) -> int:
        # "The collar is missing", "with the dog removed" and "is missing a collar".
        first = last = start - (self.word(start - 1) in ("is", "are"))
        while first - 1 not in self.cut and self.is_content(first - 1):
            first -= 1
        if first == last:
            return self.negation(start, end) if self.words[start] == "missing" else end
        if last == start and self.is_content(end):
            return end
        if self.words[first] not in english.NUMBERS:
            self._note(first, last)
        return self.drop(first, end)

    def swap(self, start: int, end: int) -> int:
        # "Replace the dog on the sofa with a cat" rejects the dog.
        joint = self.find(end, ("with", "by", "for"))
        if joint is None or not self.opens_clause(start):
            return self.change(start, end)
        self.drop(start, self._reject(end) if joint > end else end)
        return self.drop(joint, joint + 1)

    def change(self, start: int, end: int) -> int:
        joint, source = self.find(end, ("to", "into")), self.find(start, ("from",))
        if joint is None:
            return end
        if source is not None and source < joint:
            self.drop(start, source if source == start else end)
            self._reject(source + 1)
            return self.drop(source, joint + 1)
        # "Turn the bowl into a pizza" rejects the bowl, but "change the dog to brown" keeps the dog.
        if self.opens_clause(start) and (self.words[joint] == "into" or self.word(joint + 1) in ("a", "an")):
            if joint > end:
                self._reject(end)
            return self.drop(start, joint + 1)
        return end

    def from_to(self, start: int, end: int) -> int:
        return self.change(start, end) if start == 0 and self.word(self.phrase_end(end)) == "to" else end

    def less(self, start: int, end: int) -> int:
        first = self.content_start(end)
        if (last := self.phrase_end(first)) == first:
            return end
        if quality := _ADJECTIVES.get(self.words[first]):
            self.comparisons.append(Comparison(_OPPOSITE[quality], quality, self.between(first + 1, last)))
        else:
            self.comparisons.append(Comparison("", self.between(first, last)))
        return self.drop(start, last)

    def more(self, start: int, end: int) -> int:
        # The words stay in what is wanted, since they also describe it.
        if quality := _COMPARATIVES.get(self.words[start]) or _ADJECTIVES.get(self.word(end)):
            first = end + (self.words[start] == "more")
            compared = self.between(first, self.phrase_end(first))
            self.comparisons.append(Comparison(quality, _OPPOSITE[quality], compared))
        elif self.is_content(end):
            self.comparisons.append(Comparison(self.between(end, self.phrase_end(end)), ""))
        return end

    def same(self, start: int, end: int) -> int:
        # "The background stays the same".
        if self.between(start - 2, end) in ("stays the same", "is the same") and _facet(self.word(start - 3)):
            self._aspects(start - 3, start - 3, self.kept)
            return self.drop(start - 3, end)
        return self._aspects(start, end, self.kept)

    def different(self, start: int, end: int) -> int:
        return self._aspects(start, end, self.changed)

    def any_at_all(self, start: int, end: int) -> int:
        return self._aspects(start, end, [])

    def _aspects(self, start: int, end: int, facets: list[str]) -> int:
        """Reads "the colour and pattern" after a cue, and cuts it with the words that lead up to it."""
        position, last = end, None
        while self.word(position) in ("the", "same", "and", "or", ",") or _facet(self.word(position)):
            facet = _facet(self.word(position))
            position += 1
            # "Make it blue" names no make.
            if facet and self.word(position) not in (*english.ARTICLES, "it", "them"):
                facets.append(facet)
                last = position
        if last is None or self.word(end) in ("and", "or", ","):
            return end
        while self.word(start - 1) in english.EMPTY - english.LINKS - {"one", "ones", "it", "them"}:
            start -= 1
        return self.drop(start, last + (self.word(last) == "scheme"))

    def _reject_list(self, start: int, whole_clause: bool = False) -> int:
        return self._reject_more(self._reject(start, whole_clause))

    def _reject_more(self, end: int) -> int:
        while self._list_goes_on(end):
            end = self._reject(end + 1)
        return end

    def _list_goes_on(self, position: int) -> bool:
        """True in "no dogs, cats or birds" and "without cars and people"; not in "no bow and shinier"."""
        joint, following, end = self.word(position), self.word(position + 1), self.phrase_end(position + 1)
        if joint == ",":
            return end == position + 2 and self.word(end) in (",", "or", "nor") and self._list_goes_on(end)
        if joint == "and":
            plural = end == position + 2 and re.fullmatch(r".*[^su]s|people", following)
            return bool(plural or following == "the") and self.word(end) not in english.VERBS
        return joint in ("or", "nor")

    def _reject(self, start: int, whole_clause: bool = False) -> int:
        first = self.content_start(start)
        last = self.clause_end(first) if whole_clause else self.phrase_end(first)
        self._note(first, last)
        return last

    def _note(self, first: int, last: int) -> None:
        first = self.content_start(first)
        while last > first and self.words[last - 1] in english.EMPTY - {"background"}:
            last -= 1
        facet = _facet(self.between(first, last))
        # "Replace the background" names a respect that changes. A print is also a thing that can be absent.
        if facet and facet != "pattern":
            self.changed.append(facet)
        elif last > first:
            self.unwanted.append(self.between(first, last))

    def _foreign_no(self, position: int) -> bool:
        # "No" is also Portuguese for "in the" and Japanese for "of", and their nouns end in a vowel.
        if english.PORTUGUESE.intersection(self.words):
            return True
        surely_english = (english.FUNCTION_WORDS | {"the", "people"}).intersection(self.words)
        return not surely_english and self.word(position - 1).endswith(("a", "o", "as", "os"))


def _facet(word: str) -> str | None:
    word = word.removesuffix("'s")
    return _FACET.get(word) or _FACET.get(word.removesuffix("s"))


_Rule = Callable[[_Reader, int, int], int]
_NEGATION_RULES: dict[str, _Rule] = {
    **dict.fromkeys(english.IDIOMS, _Reader.idiom),
    **dict.fromkeys(english.NEGATIONS, _Reader.negation),
    **dict.fromkeys(english.DENIALS, _Reader.denial),
    **dict.fromkeys(english.NOBODY, _Reader.nobody),
    **dict.fromkeys(english.REPLACEMENTS, _Reader.replacement),
    **dict.fromkeys(english.REMOVALS, _Reader.removal),
    "non-": _Reader.prefixed,
}
_EDIT_RULES: dict[str, _Rule] = {
    **_NEGATION_RULES,
    **dict.fromkeys(english.FILLERS, _Reader.drop),
    **dict.fromkeys(english.ABSENCES, _Reader.absence),
    **dict.fromkeys(english.SWAPS, _Reader.swap),
    **dict.fromkeys(english.CHANGES, _Reader.change),
    **dict.fromkeys(english.LESS, _Reader.less),
    **dict.fromkeys([*_COMPARATIVES, "more"], _Reader.more),
    **dict.fromkeys(english.SAME, _Reader.same),
    **dict.fromkeys(english.DIFFERENT, _Reader.different),
    **dict.fromkeys(english.ANY, _Reader.any_at_all),
    "from": _Reader.from_to,
}

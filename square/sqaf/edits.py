"""Splits an English text into what it asks for, what it rejects, what it compares and what it keeps.

A text encoder reads "red instead of blue" as red and blue. Text with no English cue comes through untouched.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from more_itertools import lstrip, rstrip, unique_everseen

from square.query import Query
from square.sqaf import english, rules
from square.sqaf.english import FACET_OF

# A longer text with no reference is a description, in which a "no" is a detail. So is one of a person.
LONG, LONG_PERSON = 25, 12
# Each costs a pass through the text encoder, and a probe.
MAX_UNWANTED, MAX_COMPARISONS = 6, 3

_OPPOSITES = {end: other for ends in english.SCALES for (end, _), (other, _) in (ends, ends[::-1])}
# The end of a scale that a plain adjective names.
_ADJECTIVES = {word: end for end in _OPPOSITES for word in end.split()}
# What a cut may leave dangling at the start and at the end of a piece.
_LEADING = frozenset(
    {"and", "but", "with", "from", "is", "are", "has", "have", "shows", "also", "there", "it", "this"}
)
_TRAILING = english.LINKS | english.VERBS | {"with", "there", "they", "that", "i", "the", "a", "of"}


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
    # Keys of ASPECTS that do not matter, as in "any colour".
    free: frozenset[str] = frozenset()
    # What follows a cue such as "except". It is rejected only if the reference turns out to have it.
    doubtful: tuple[str, ...] = ()


def read_query(query: Query, reject_doubtful: bool = False) -> Edit:
    text, traits = query.text if query.text.strip() else "", query.traits
    words = len(text.split())
    if (traits.person and words > LONG_PERSON) or (not query.references and words > LONG):
        return Edit(text)
    edit = parse(f"same {text}" if traits.text_is_kept else text, bool(query.references), reject_doubtful)
    # With no reference, a text that the rules would leave nothing of is taken as it was typed.
    return edit if query.references or edit.wanted or edit.unwanted else Edit(text)


@lru_cache(maxsize=1024)
def parse(text: str, has_reference: bool = True, reject_doubtful: bool = False) -> Edit:
    """With no reference there is nothing to keep, swap or compare with, so only rejections are read."""
    plain = " ".join(text.lower().replace("’", "'").split())
    matches = rules.matches(plain, has_reference)
    cuts = [match for match in matches if not _group(match, "literal")]
    if has_reference and not reject_doubtful:
        cuts = [match for match in cuts if not _group(match, "doubtful")]
    wanted = _remainder(plain, cuts) if cuts else text
    if has_reference:
        # "Is red" and "has a bow" become what a caption would say.
        wanted = re.sub(r"(?i)^(?:has|have) ", "with ", re.sub(r"(?i)^(?:is|are) ", "", wanted))

    rejected = [thing for match in cuts for thing in _rejected(match)]
    # "Replace the background" names a respect that changes. A print is also a thing that can be absent.
    respects = [thing for thing in rejected if FACET_OF.get(thing.removesuffix("s"), "pattern") != "pattern"]
    # "Change the bathroom to a bathroom with a tub" does not reject bathrooms.
    unwanted = [thing for thing in rejected if not re.search(rf"\b{re.escape(thing)}\b", wanted)]
    compared = [*cuts, *rules.comparatives(wanted.lower())] if has_reference else []
    doubtful = [thing for match in matches if match not in cuts for thing in _rejected(match)]
    return Edit(
        wanted=wanted if wanted.strip() else "",
        unwanted=tuple(unique_everseen(thing for thing in unwanted if thing not in respects))[:MAX_UNWANTED],
        kept=_facets(_group(match, "kept") for match in cuts),
        changed=_facets([*respects, *(_group(match, "changed") for match in cuts)]),
        comparisons=tuple(unique_everseen(filter(None, map(_comparison, compared))))[:MAX_COMPARISONS],
        free=_facets(_group(match, "free") for match in cuts),
        doubtful=tuple(doubtful[:MAX_UNWANTED]),
    )


def _group(match: re.Match[str], name: str) -> str:
    return match.groupdict().get(name) or ""


def _remainder(text: str, cuts: list[re.Match[str]]) -> str:
    """What the cuts left, without the words that they left dangling."""
    pieces, start = [], 0
    for cut in cuts:
        pieces += [text[start : cut.start()], _group(cut, "stays")]
        start = cut.end()
    trimmed = [_trimmed(piece, _LEADING, _TRAILING) for piece in [*pieces, text[start:]]]
    filler = english.EMPTY | english.SMALL_TALK
    return ", ".join(unique_everseen(piece for piece in trimmed if set(piece.split()) - filler))


def _rejected(match: re.Match[str]) -> list[str]:
    if _group(match, "nobody"):
        return ["people"]
    things = re.split(r",| n?or |(?<!black) and ", _group(match, "unwanted") or _group(match, "doubtful"))
    empty = english.EMPTY - {"background"}
    trimmed = [_trimmed(thing, empty, empty) for thing in things]
    return [thing for thing in trimmed if thing]


def _trimmed(text: str, leading: frozenset[str], trailing: frozenset[str]) -> str:
    """The text without punctuation or these words at its start and its end."""
    marks = " ,.;:!?-()"
    words = lstrip(text.strip(marks).split(), lambda word: word.strip(marks) in leading)
    return " ".join(rstrip(words, lambda word: word.strip(marks) in trailing)).strip(marks)


def _facets(phrases: Iterable[str]) -> frozenset[str]:
    words = re.findall(r"\w+", " ".join(phrases))
    return frozenset(FACET_OF[form] for word in words for form in (word, word[:-1]) if form in FACET_OF)


def _comparison(match: re.Match[str]) -> Comparison | None:
    more, less, compared = (_group(match, name) for name in ("more", "less", "of"))
    if end := english.COMPARATIVES.get(_group(match, "comparative")) or _ADJECTIVES.get(more):
        return Comparison(end, _OPPOSITES[end], compared)
    if end := _ADJECTIVES.get(less):
        return Comparison(_OPPOSITES[end], end, compared)
    if more:
        return Comparison(f"{more} {compared}".strip(), "")
    return Comparison("", f"{less} {compared}".strip()) if less else None

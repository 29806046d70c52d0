"""The patterns of English rejections, swaps and comparisons. Their groups name the parts of an `Edit`."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from square.sqaf import english as en


def _any_of(phrases: Collection[str]) -> str:
    """A pattern for the longest of these words or phrases."""
    return rf"(?:{'|'.join(sorted(phrases, key=len, reverse=True))})(?![\w'/-])"


_CUES = en.NEGATIONS | en.EXCEPTIONS | en.DENIALS | en.REPLACEMENTS | en.NOBODY | en.LESS | en.FILLERS
# A word of content. A phrase of them ends at punctuation, a function word or the next cue.
_WORD = rf"(?:black and white|(?!{_any_of(_CUES | en.FUNCTION_WORDS | {'or', 'than'})})\w[\w'/-]*+)"
_PHRASE = rf"(?:{_WORD} ?){{1,9}}(?<! )"
_REST_OF_CLAUSE = rf"(?: (?:{_WORD}|{_any_of(en.PREPOSITIONS)})){{0,12}}"
# Words that lead up to the content, such as "be on the" in "should not be on the grass".
_LEAD = rf"(?:{_any_of(en.EMPTY - en.LINKS - {'background'})} ){{0,6}}"
_THING = rf" {_LEAD}(?P<unwanted>{_PHRASE})"
# The rest of "dogs, cats or birds" and of "cars and people", but not of "a bow and shinier".
_OR_MORE = rf"(?:, \w+){{0,6}},? n?or {_LEAD}{_PHRASE}"
_AND_MORE = rf" and (?:the \w+|\w*[^\Wsu]s|people)\b(?! {_WORD}| {_any_of(en.VERBS)})(?<!\bis)(?<!\bhas)"
_LIST = rf"{_PHRASE}(?:{_OR_MORE}|{_AND_MORE}){{0,6}}"
_THINGS = rf" {_LEAD}(?P<unwanted>{_LIST})"
_CLAUSE_START = r"(?:(?<![\w'] )|(?<=\band )|(?<=\bbut )|(?<=\bthen )|(?<=\bjust )|(?<=\bplease ))"
# "Make it blue" names no make.
_ASPECT = rf"(?:the |same ){{0,2}}(?:{'|'.join(en.FACET_OF)})(?:'?s)?\b(?! (?:an?|the|it|them)\b)"
_ASPECTS = rf"{_ASPECT}(?:(?:,| and| or) {_ASPECT}){{0,6}}(?: scheme)?"
_ASPECT_LEAD = rf"(?:{_any_of(en.EMPTY - en.LINKS - {'one', 'ones', 'it', 'them'})} ){{0,6}}"
# "No" is also Portuguese for "in the" and Japanese for "of", whose nouns mostly end in a vowel.
_FOREIGN_NO = r"(?!has|was|also|photo)\w{2,}[ao]s? no (?!people)|uma? \w+ no |no \w+ d[aeo] "
_LITERAL = rf"""(?P<literal>"[^"]*"|'[^']*'(?!\w)|{_any_of(en.IDIOMS)}|{_FOREIGN_NO})"""


class Rule(NamedTuple):
    """What it matches is cut from the text, apart from a group named `stays`."""

    cues: Collection[str]
    after: str = ""
    before: str = ""


_CHANGES = (
    Rule(en.FILLERS, "(?! of )"),
    Rule(en.SAME, rf" (?P<kept>{_ASPECTS})", _ASPECT_LEAD),
    Rule({"stays the same", "is the same"}, before=rf"{_ASPECT_LEAD}(?P<kept>{_ASPECT}) "),
    Rule(en.DIFFERENT | en.EXCEPTIONS, rf" (?P<changed>{_ASPECTS})", _ASPECT_LEAD),
    Rule(en.ANY, rf" (?P<free>{_ASPECTS})(?! {_any_of(en.EXCEPTIONS)})", _ASPECT_LEAD),
    # "Swap the dog on the sofa for a cat" rejects the dog, and still wants the sofa.
    Rule(en.SWAPS, rf"(?:{_THING})?(?P<stays>{_REST_OF_CLAUSE}?) (?:with|by|for)\b", _CLAUSE_START),
    Rule({"from"}, rf"{_THING} to\b", rf"(?:^|{_any_of(en.CHANGES)}(?P<stays>{_REST_OF_CLAUSE}) )"),
    # "Turn the bowl into a pizza" rejects the bowl, but "change the dog to brown" keeps the dog.
    Rule(en.CHANGES | en.SWAPS, rf"(?:{_THING})? (?:into\b|to(?= an? ))", _CLAUSE_START),
    Rule(en.ABSENCES, rf"(?! {_WORD})", rf"(?P<unwanted>{_PHRASE}) (?:is |are )?"),
    Rule(en.LESS, rf" {_LEAD}(?P<less>{_WORD})(?: (?P<of>{_PHRASE}))?"),
)
_REJECTIONS = (
    Rule(en.NOBODY, before=r"(?=(?P<nobody>\w))"),
    Rule(en.REPLACEMENTS, _THING + _REST_OF_CLAUSE),
    # "Remove one of the dogs" leaves a dog.
    Rule(en.REMOVALS, rf" {_any_of(en.NUMBERS)}(?: {_PHRASE})?", _CLAUSE_START),
    Rule(en.REMOVALS, _THINGS, _CLAUSE_START),
    # "Not looking at the camera" rejects the whole action.
    Rule({"not", "isn't", "aren't"}, rf" (?!wearing)(?P<unwanted>\w+ing\b{_REST_OF_CLAUSE})"),
    Rule(en.NEGATIONS, _THINGS),
    # "It doesn't have a bow" rejects the bow, but "I don't have one in white" may ask for white.
    Rule(en.DENIALS, rf" (?:have|see) {_LEAD}(?P<doubtful>{_LIST})", "i "),
    Rule(en.DENIALS, rf"(?= {_any_of(en.EMPTY)}){_THINGS}"),
    Rule(en.EXCEPTIONS, _THINGS, r"(?:in )?any(?:thing| \w+) "),
    Rule(en.EXCEPTIONS, rf" (?!{_any_of(en.COMPARATIVES)}){_LEAD}(?P<doubtful>{_LIST})"),
    # "I can't walk in heels" rejects heels, but "I can't find it in white" asks for white.
    Rule(en.DENIALS, rf" (?P<doubtful>{_WORD}{_REST_OF_CLAUSE})"),
)


def matches(text: str, has_reference: bool) -> list[re.Match[str]]:
    """From left to right in a lower-case text, the first rule's match at each word that no match covers."""
    patterns = [re.compile(_LITERAL), re.compile(r"non-(?P<unwanted>\w[\w-]*)")]
    words = re.sub(r"[^\w'/-]+", " ", f" {text} ")
    for rule in _CHANGES + _REJECTIONS if has_reference else _REJECTIONS:
        # Compiling them all would slow a cold search down.
        if any(f" {cue} " in words for cue in rule.cues):
            patterns.append(re.compile(rule.before + _any_of(rule.cues) + rule.after))
    found: list[re.Match[str]] = []
    for word in re.finditer(r"""["']|\w[\w'/-]*""", text):
        if not found or word.start() >= found[-1].end():
            tried = (pattern.match(text, word.start()) for pattern in patterns)
            if match := next(filter(None, tried), None):
                found.append(match)
    return found


def comparatives(text: str) -> Iterator[re.Match[str]]:
    """Such as "thinner sole" and "more pointed". They stay in the text, since they also describe it."""
    compared = rf"(?P<comparative>{_any_of(en.COMPARATIVES)})|more (?P<more>{_WORD})"
    return re.finditer(rf"\b(?:{compared})(?: (?P<of>{_PHRASE}))?", text)

"""Splits an English edit into what it asks for, what it rejects and what it holds on to.

A text encoder reads "red instead of blue" as red and blue. Text with no cue, and so any other language,
comes through untouched.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

# Words that name a respect in which two images can agree, by the facet that they belong to.
ASPECTS = {
    "colour": "colour color colouring coloring hue shade tone palette",
    "pattern": "pattern print design motif",
    "material": "material fabric texture finish",
    "medium": "medium",
    "scene": "background backdrop setting scene scenery place location surroundings",
    "other": "shape size style cut fit form length brand make model angle perspective viewpoint view distance "
    "pose position number amount quantity lighting look layout",
}
_FACET = {word: facet for facet, words in ASPECTS.items() for word in words.split()}


def _any(words: str) -> str:
    """Alternatives, in which _ stands for a space."""
    return rf"(?:{'|'.join(words.split()).replace('_', ' ')})(?![\w-])"


_START = r"(?<![\w'-])"
_ARTICLE = _any("a an the any all some its his her their this that these those")
_LINK = _any("and but while whereas yet so then plus also")
_VERB = _any(
    "is are was were be being has have having had shows? showing make makes add adds put place use give want "
    "keep change turn replace swap remove should must"
)
_PREPOSITION = _any("with in on at from to for by into onto near next behind under over around as")
_STOP = (
    rf"(?:{_LINK}|{_VERB}|{_PREPOSITION}|{_any('not no without instead rather just only please that which')})"
)
_WORD = r"\w[\w'/-]*"
# A noun phrase ends at punctuation or a function word, except within a pair such as "black and white".
_PAIR = r"(?:black|white|red|blue|green) and (?:black|white|red|blue|green|gold|yellow)\b"
_PHRASE = rf"(?:{_PAIR}|(?!{_STOP}){_WORD})(?: (?:{_PAIR}|(?!{_STOP}){_WORD})){{0,7}}"
# What follows a negation may open with a verb or preposition: "not on a table", "instead of being red".
_OLD = rf"(?:(?:{_VERB}|{_any('as so too very')}) )?(?P<old>(?:{_PREPOSITION} )?{_PHRASE})"
_SHORT_OLD = rf"(?P<old>{_PHRASE})"
# "No" is also Portuguese and Japanese, so it counts only where an English clause could have it.
_OPENING = rf"(?P<stays>^|[,.;:(] ?|{_START}(?:{_LINK}|{_VERB}|{_any('with wears? wearing contains?')}) )"

_ASPECT = _any(" ".join(f"{word}s?" for word in _FACET))
_ASPECT_LIST = rf"(?P<aspects>{_ASPECT}(?: scheme)?(?:(?:,| and| or) (?:the )?{_ASPECT})*)"
_LEAD = rf"(?:{_any('in of with from at has have')} )?(?:{_ARTICLE} )?"
_KEEP = _any("keep keeps keeping retain retaining preserve preserving maintain maintaining")
_SAME = _any("same identical matching similar original")
_AS_BEFORE = r"(?:'s| (?:as|to) (?:this|that|it|before|the (?:original|reference))(?: one| image| photo)?\b)?"
_DONT = rf"(?:do(?:es)? ?n[o']?t|without|never) {_any('change changing alter altering')}"

_KEPT = [
    rf"(?:{_KEEP}|{_DONT}) (?:{_ARTICLE} )?(?:{_SAME} )?{_ASPECT_LIST}(?: the same| unchanged| as it is)?",
    rf"{_LEAD}(?:exact |very )?{_SAME} {_ASPECT_LIST}{_AS_BEFORE}",
    rf"{_any('in of with')} {_any('this that')} {_ASPECT_LIST}",
    rf"{_LEAD}{_ASPECT_LIST} (?:(?:is|are|stays?|remains?) (?:the same|unchanged)|unchanged)\b",
]
_FREED = [
    rf"(?:{_any('in of with')} )?{_any('any whatever regardless_of no_matter_the ignore_the')} {_ASPECT_LIST}",
    rf"{_LEAD}{_ASPECT_LIST} do(?:es)? ?n[o']?t matter\b",
]
_CHANGED = [rf"{_LEAD}{_any('different another other')} {_ASPECT_LIST}"]
_SWAP = _any("replace replaces replacing swap swaps switch exchange trade")
_CHANGE = _any("change changes changing turn turns convert transform switch swap")
_REMOVE = _any("remove removes removing delete erase eliminate get_rid_of take_away take_out leave_out")
_UNWANTED = [
    rf"{_any('instead_of rather_than in_place_of as_opposed_to')} {_OLD}",
    rf"{_SWAP} (?:out )?{_SHORT_OLD} {_any('with by for')}",
    rf"{_CHANGE} (?P<stays>(?:{_WORD} ){{0,4}})from {_SHORT_OLD} {_any('to into')}",
    rf"^from {_SHORT_OLD} to\b",
    rf"{_SHORT_OLD} (?:is|are) {_any('replaced swapped')} {_any('with by for')}",
    rf"{_SHORT_OLD} (?:is|are) {_any('missing gone removed absent not_visible')}",
    rf"{_REMOVE} {_SHORT_OLD}",
    rf"(?:{_VERB} |do |does )?{_any('not(?!_only) no_longer')} {_OLD}",
    rf"(?:is|are|do|does)n'?t {_OLD}",
    rf"{_any('without minus lacks lacking excluding anything_but')} {_OLD}",
    rf"{_any('less(?!_than) fewer(?!_than)')} {_SHORT_OLD}",
    rf"{_OPENING}no (?:more (?!than))?(?!more |less ){_SHORT_OLD}",
]
# "Turn the bowl into a pizza" rejects the bowl, but "change the dog to brown" keeps the dog.
_INTO = rf"{_CHANGE} {_SHORT_OLD} (?:into|to(?= an? ))\b"
# Words that say that this is an edit, and nothing about the picture.
_FILLER = [
    rf"(?:{_any('this that the')} )?(?:exact |very )?{_any('same exact very')} {_any('item one thing product object')}",
    rf"(?:the |exactly the )?same(?= but\b|,|$)",
    rf"{_any('make makes turn change')} {_any('it them this')}(?: to\b| into\b)?",
    rf"(?:just )?like {_any('this that')}(?: one\b)?(?= but\b|,)",
    r"(?:i (?:want|need|would like)|i'd like|show me|find me|give me)\b(?: it\b| this\b)?",
    _any("instead please"),
]
_QUOTED = re.compile(r"""("[^"]*"|“[^”]*”|(?<!\w)'[^']*'(?!\w))""")
_GLUE = {"and", "but", "with", "is", "are", "has", "have", "it", "them", "shows", "also", "while", "there"}
_CUT = "\0"


@dataclass(frozen=True)
class Edit:
    wanted: str
    unwanted: tuple[str, ...] = ()
    # Keys of ASPECTS: those that must stay, those that must differ, and those that may.
    kept: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()
    freed: frozenset[str] = frozenset()


@lru_cache(maxsize=1024)
def parse(text: str) -> Edit:
    plain = " ".join(text.replace(_CUT, " ").replace("’", "'").split())
    found: dict[str, list[str]] = {"kept": [], "freed": [], "changed": [], "unwanted": [], "filler": []}

    def cut(match: re.Match[str], role: str) -> str:
        groups = match.groupdict()
        found[role].append((groups.get("old") or groups.get("aspects") or "").lower())
        return f"{groups.get('stays') or ''}{_CUT}"

    # Quoted words are printed on something: "no entry" rejects nothing.
    pieces = _QUOTED.split(plain)
    for role, pattern in _patterns():
        pieces[::2] = [pattern.sub(lambda match, role=role: cut(match, role), piece) for piece in pieces[::2]]  # type: ignore[misc]
    if not any(found.values()):
        return Edit(text.strip())
    rejected = [re.sub(rf"^(?:{_ARTICLE} )+", "", phrase) for phrase in found["unwanted"]]
    # "Replace the background with a beach" names the facet that changes, not a thing to shun.
    named = [phrase for phrase in rejected if re.fullmatch(_ASPECT, phrase)]
    unwanted = [phrase for phrase in rejected if not re.fullmatch(_any("it this that them one"), phrase)]
    return Edit(
        _mend("".join(pieces)),
        tuple(
            dict.fromkeys(
                phrase for phrase in unwanted if phrase not in named or _facets([phrase]) == {"pattern"}
            )
        ),
        _facets(found["kept"]),
        _facets(found["changed"] + named),
        _facets(found["freed"]),
    )


@lru_cache(maxsize=1)
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    roles = {
        "freed": _FREED,
        "kept": _KEPT,
        "changed": _CHANGED,
        "unwanted": [*_UNWANTED, _INTO],
        "filler": _FILLER,
    }
    return [
        (role, re.compile(pattern if pattern.startswith(_OPENING) else _START + pattern, re.IGNORECASE))
        for role, patterns in roles.items()
        for pattern in patterns
    ]


def _facets(phrases: list[str]) -> frozenset[str]:
    words = re.findall(r"\w+", " ".join(phrases))
    return frozenset(filter(None, (_FACET.get(word) or _FACET.get(word.removesuffix("s")) for word in words)))


def _mend(text: str) -> str:
    """Joins what the cuts left, without the connectives that they left dangling."""
    parts = []
    for part in text.split(_CUT):
        words = part.strip(" ,.;:!()").split()
        while words and words[0].lower().strip(",") in _GLUE:
            words.pop(0)
        while words and words[-1].lower().strip(",") in _GLUE:
            words.pop()
        parts.append(" ".join(words).strip(" ,.;:"))
    return ", ".join(filter(None, parts))

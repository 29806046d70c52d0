"""Splits an English edit into what it asks for, what it rejects and what it holds on to.

A text encoder reads "red instead of blue" as red and blue. Text with no English cue comes through untouched.
"""

import re
from dataclasses import dataclass
from functools import lru_cache, partial

# Words that name a respect in which two images can agree, by the vocabulary's facet.
ASPECTS = {
    "colour": "colour color colouring coloring hue shade tone palette",
    "pattern": "pattern print design motif",
    "material": "material fabric texture finish",
    "medium": "medium",
    "scene": "background backdrop setting scene scenery place location surroundings",
    "other": "shape size style cut fit form length brand make model angle perspective viewpoint view "
    "distance focus pose position number amount quantity lighting layout",
}
_FACET = {word: facet for facet, words in ASPECTS.items() for word in words.split()}
_CUT = "\0"


def _any(words: str) -> str:
    """Whole words, any one of them. An underscore stands for a space."""
    return rf"(?:{'|'.join(words.split()).replace('_', ' ')})(?![\w-])"


_START = r"(?<![\w'/-])"
_ARTICLE = _any("a an the any all some its his her their this that these those")
_LINK = _any("and but while whereas yet so then plus also")
_VERB = _any(
    "is are was were be being has have having had shows? showing makes? adds? put use give want need "
    "keep change turn replace swap remove should must"
)
_PREPOSITION = _any("with in on at from to for by into onto near next behind under over around as")
_STOP = f"{_LINK}|{_VERB}|{_PREPOSITION}|{_any('not no without instead rather just only please that which')}"
_WORD = r"\w[\w'/-]*+"
# A noun phrase ends at punctuation or a function word, except within a pair such as "black and white".
_PAIR = r"(?:black|white|red|blue|green) and (?:black|white|red|blue|green|gold|yellow)\b"
_PHRASE = rf"(?:(?:{_PAIR}|(?!{_STOP}){_WORD}) ?+){{1,8}}+"
_OLD = rf"(?P<old>{_PHRASE})"
# "Remove the dogs and the basket", where the clause ends with the list.
_OLD_LIST = rf"(?P<old>{_PHRASE}(?:and {_PHRASE}(?=$|[,.;]|from |and ))?)"
# What follows a negation may open with a verb or preposition: "not on a table", "instead of being red".
_OLD_CLAUSE = (
    rf"(?:(?:{_VERB}|{_any('as so too very like')}) )?(?:it )?(?:(?:the )?ones? (?={_PREPOSITION}))?"
    rf"(?P<old>(?:{_PREPOSITION} )?{_PHRASE})"
)
_WHERE = rf"(?P<stays>{_any('in on at near behind under')} {_PHRASE})?"
_PICTURE = rf"(?:(?:the|this) )?{_any('photo image picture')}"

_ASPECT = rf"(?:{'|'.join(_FACET)})s?(?![\w-])"
_ASPECTS = rf"(?P<old>{_ASPECT}(?: scheme)?(?:(?:,| and| or) (?:the )?{_ASPECT}){{0,5}})"
_SHOT = rf"(?:{_PICTURE} is )?{_any('taken shot seen viewed')} "
_LEAD = rf"(?:{_SHOT})?(?:{_any('in of with from at by has have')} )?(?:{_ARTICLE} )?"
_AS_BEFORE = r"(?:'s| (?:as|to) (?:this|that|it|before|the (?:original|reference))\b(?: one| image| photo)?)?"
_SAME = "same identical matching similar original"
_KEEP = "keeps? keeping retain retaining preserve preserving maintain maintaining"
_LEAVE = r"(?:do(?:es)? ?n[o']?t|without|never) (?:chang|alter)(?:e|ing)?"
_SWAP = "replaces? replacing swaps? switch exchange trade"
_CHANGE = "change[sd]? changing turns? convert transform switch swap"
_REMOVE = "removes? removing delete erase eliminate exclude get_rid_of take_away take_out leave_out"
_WITHOUT = "without minus lacks lacking excluding anything_but"
_INSTEAD = "instead_of rather_than in_place_of as_opposed_to"
_GONE = "missing gone removed absent not_visible"
_REQUEST = (
    "i_want i_need i_would_like i'd_like i'?m_looking_for i_am_looking_for show_me find_me give_me "
    "can_you could_you do_you_have how_about what_about"
)
_THING = "item one thing product object photo image picture"
# "No" is also Portuguese for "in the", so it counts only where an English clause could have it.
_NO = (
    rf"(?P<stays>^|[,.;:({_CUT}] ?|{_START}(?:{_LINK}|{_VERB}|{_any('with wears? wearing contains?')}) )"
    rf"no (?:more (?!than))?(?!more |less ){_OLD}"
)
_PORTUGUESE = re.compile(rf"[ãõçáâéêíóôú]|{_START}{_any('um uma com em da de mas mesm[oa] ele ela o e')}")

# In order: a role, the words without which the rule is not even compiled, and what it cuts from the text.
_RULES = [
    ("filler", "any whatever regardless ignore", rf"(?:in |of |with )?@ (?:of )?(?:the )?{_ASPECTS}"),
    ("filler", "matter", rf"{_LEAD}{_ASPECTS} do(?:es)? ?n[o']?t @"),
    ("kept", _KEEP, rf"@ (?:{_ARTICLE} )?(?:{_any(_SAME)} )?{_ASPECTS}(?: the same| unchanged| as it is)?"),
    ("kept", "change changing alter altering", rf"{_LEAVE} (?:{_ARTICLE} )?{_ASPECTS}"),
    ("kept", _SAME, rf"{_LEAD}(?:exact |very )?@ {_ASPECTS}{_AS_BEFORE}"),
    ("kept", "this that", rf"(?:in|of|with) @ {_ASPECTS}"),
    ("kept", "same unchanged", rf"{_LEAD}{_ASPECTS} (?:(?:is|are|stays?|remains?) (?:the )?)?@(?! \w+$)"),
    ("changed", "different another other", rf"{_LEAD}@ {_ASPECTS}"),
    ("unwanted", _INSTEAD, rf"@ {_OLD_CLAUSE}"),
    ("unwanted", _SWAP, rf"@ (?:out )?{_OLD}{_WHERE}{_any('with by for')}"),
    ("unwanted", _CHANGE, rf"@ (?P<stays>(?:{_WORD} ){{0,4}})from {_OLD}{_any('to into')}"),
    ("unwanted", "from", rf"^@ {_OLD}to\b"),
    ("unwanted", "replaced swapped", rf"{_OLD}(?:is|are) @ {_any('with by for')}"),
    ("unwanted", _GONE, rf"{_OLD}(?:is|are) @"),
    ("unwanted", _REMOVE, rf"@ {_OLD_LIST}(?:from {_PICTURE})?"),
    ("unwanted", "not(?!_only) no_longer", rf"(?:i )?(?:{_VERB} |do |does )?@ {_OLD_CLAUSE}"),
    ("unwanted", "isn'?t aren'?t don'?t doesn'?t shouldn'?t", rf"(?:i )?@ {_OLD_CLAUSE}"),
    ("unwanted", _WITHOUT, rf"@ {_OLD_LIST}"),
    ("unwanted", "less fewer", rf"@ (?!than){_OLD}"),
    ("unwanted", "no", _NO),
    # "Turn the bowl into a pizza" rejects the bowl, but "change the dog to brown" keeps the dog.
    ("unwanted", _CHANGE, rf"@ {_OLD}(?:into\b|to(?= an? ))"),
    # Words that say that this is an edit, and nothing about the picture.
    ("filler", "same exact very", rf"(?:this |that |the )?(?:exact |very )?@ {_any(_THING)}"),
    ("filler", "same", r"(?:exactly )?(?:the )?@(?= but\b|,|$)"),
    ("filler", "makes? turn change", rf"@ {_any('it them this')}(?: to\b| into\b)?"),
    ("filler", "like", r"(?:just )?@ (?:this|that)(?: one)?(?= but\b|,)"),
    ("filler", _REQUEST, r"@(?: it\b| this\b)?"),
    ("filler", "instead please", "@"),
]
_QUOTED = re.compile(r"""("[^"]*"|“[^“”]*”|(?<!\w)'[^']*'(?!\w))""")
_DANGLING = {"and", "but", "with", "is", "are", "has", "have", "shows", "also", "while", "there"}
_PRONOUNS = {"it", "this", "that", "them", "one"}
_EMPTY = {*_DANGLING, *_PRONOUNS, "the", "a", "in", "on", "photo", "image", "picture", "wearing", "visible"}


@dataclass(frozen=True)
class Edit:
    wanted: str
    unwanted: tuple[str, ...] = ()
    # Keys of ASPECTS: those that must stay, and those that must differ.
    kept: frozenset[str] = frozenset()
    changed: frozenset[str] = frozenset()


@lru_cache(maxsize=1024)
def parse(text: str) -> Edit:
    plain = " ".join(text.lower().replace(_CUT, " ").replace("’", "'").split())
    found: dict[str, list[str]] = {"kept": [], "changed": [], "unwanted": [], "filler": []}
    # Quoted words are printed on something: "no entry" rejects nothing.
    pieces = _QUOTED.split(plain)
    for role, cues, rule in _RULES:
        if not re.search(_START + _any(cues), plain) or (rule is _NO and _PORTUGUESE.search(plain)):
            continue
        pattern = re.compile(rule if rule is _NO else _START + rule.replace("@", _any(cues)))
        pieces[::2] = [pattern.sub(partial(_cut, found[role]), piece) for piece in pieces[::2]]
    if not any(found.values()):
        return Edit(text if plain else "")
    rejected = [re.sub(rf"^(?:{_ARTICLE} )+", "", phrase) for phrase in found["unwanted"]]
    # "Replace the background with a beach" names a facet that changes. A print is also a thing to shun.
    named = [phrase for phrase in rejected if re.fullmatch(_ASPECT, phrase)]
    named = [phrase for phrase in named if _facets([phrase]) != {"pattern"}]
    unwanted = dict.fromkeys(phrase for phrase in rejected if phrase not in {*named, *_PRONOUNS})
    kept, changed = _facets(found["kept"]), _facets(found["changed"] + named)
    return Edit(_mend("".join(pieces)), tuple(unwanted), kept, changed)


def _cut(found: list[str], match: re.Match[str]) -> str:
    groups = match.groupdict()
    found.append((groups.get("old") or "").strip())
    return f"{groups.get('stays') or ''}{_CUT}"


def _facets(phrases: list[str]) -> frozenset[str]:
    words = re.findall(r"\w+", " ".join(phrases))
    return frozenset(filter(None, (_FACET.get(word) or _FACET.get(word.removesuffix("s")) for word in words)))


def _mend(text: str) -> str:
    """Joins what the cuts left, without the connectives that they left dangling."""
    parts = []
    for part in text.split(_CUT):
        words = part.strip(" ,.;:!?()").split()
        while words and words[0].strip(",") in {*_DANGLING, "it"}:
            words.pop(0)
        while words and words[-1].strip(",") in _DANGLING:
            words.pop()
        if not _EMPTY.issuperset(words):
            parts.append(" ".join(words).strip(" ,.;:"))
    return ", ".join(filter(None, parts))

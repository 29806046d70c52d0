"""Captions from a small MLLM, which describes a picture well and follows instructions badly.

It never sees the edit. It answers simple questions about the reference, and the edit is applied here.
"""

import re
from collections.abc import Mapping, Sequence

from more_itertools import unique_everseen

from square.data import Caption, Item, Query
from square.mllms.base import Answer, Job, Request
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import REFERENCE_SIDE
from square.pictures.images import thumbnail
from square.sqaf.default import Default
from square.sqaf.described import STYLE
from square.sqaf.edits import ASPECTS, Edit

PROMPTS = ("describe_object", "describe_colour", "describe_scene", "describe_aspect")
MAX_ASPECTS = 2

_OPENING = "A photo of"
_HUE = "black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown|beige|navy|teal"
# Only before another word: an orange is a fruit.
_COLOURS = re.compile(rf"\b(?:(?:light|dark|bright|pale) )?(?:{_HUE})(?:[ -]colou?red)?(?:,| and)? (?=\w)")
_POSED = "placed|displayed|labell?ed|parked|hanging|lying|laying|sitting|standing"
_SETTING = re.compile(rf" (?:on|in|with|at|that|against|next|near|under|is|are|{_POSED})\b|[.:;]")
_HOLDER = re.compile(r"^an? \w+ holding (?=\w)")
_AMOUNT = re.compile(r"^(?:(?:an?|the|some|many|several|(?:pair|bunch|group|pile) of) )+")
_STAND_IN = re.compile(r"\b(?:(?:one|kind|sort|type|version|variety)$|ones\b)")
_FOLLOWS = re.compile(r"(?:in|on|at|with|as|from|for|under|near|behind|made|still|\w{3,}ing)\b")


def describe_job(query: Query, prompts: Prompts) -> Job[Caption]:
    if not query.references or not query.text.strip():
        # There is nothing to describe, or no change to apply, and the encoder does best alone.
        return Job([], lambda _: Caption("", extra={"style": STYLE}))
    edit = Default().edit(query)
    aspects = _kept_aspects(query.text, edit)
    asked = [_questions(item, aspects, prompts) for item in query.references]

    def finish(answers: Sequence[Answer]) -> Caption:
        texts = (answer.text.removeprefix(_OPENING).strip(" .").lower() for answer in answers)
        return _compose(query.text, edit, aspects, [{name: next(texts) for name in one} for one in asked])

    return Job([request for questions in asked for request in questions.values()], finish)


def _questions(item: Item, aspects: list[str], prompts: Prompts) -> dict[str, Request]:
    image = [thumbnail(item.path, item.view, REFERENCE_SIDE)]
    scene = prompts.render("describe_scene", image=image)
    questions = {
        "object": Request(prompts.render("describe_object", image=image), max_tokens=8),
        "description": Request(scene, max_tokens=12, prefill=_OPENING),
    }
    for aspect in aspects:
        name, max_tokens = ("describe_colour", 4) if aspect == "colour" else ("describe_aspect", 6)
        questions[aspect] = Request(prompts.render(name, image=image, aspect=aspect), max_tokens=max_tokens)
    return questions


def _kept_aspects(text: str, edit: Edit) -> list[str]:
    """The text's own words for what must stay: "brand" in "the same brand, but bigger"."""
    kept = {word for facet in edit.kept for word in ASPECTS[facet].split()}
    elsewhere = " ".join([edit.wanted, *edit.unwanted]).lower().split()
    # "Make it blue" names no make, and "any size" lets the size go.
    held = re.sub(r"\b(?:any|whatever|different|another|other) \w+|\w+ (?:it|them|this)\b", "", text.lower())
    words = re.findall(r"\b(\w+?)s?\b", held)
    named = [word for word in words if word in kept and word not in elsewhere]
    aspects = ["colour" if word in ASPECTS["colour"].split() else word for word in named]
    return list(unique_everseen(aspects))[:MAX_ASPECTS]


def _compose(text: str, edit: Edit, aspects: list[str], references: list[dict[str, str]]) -> Caption:
    wanted = re.sub(r"^add ", "with ", edit.wanted.lower().strip(" ."))
    # The parser drops the word that tells "with a hood" from "a hood".
    if wanted and not edit.unwanted and re.search(rf"\b(?:with|has|have) {re.escape(wanted)}", text.lower()):
        wanted = f"with {wanted}"
    # "In red" and "a red one" apply to the subject, and "a dress" replaces it. Grammar does not tell
    # "shorts" from "shorter", so both readings are kept for `Described` to weigh by meaning.
    applies = not wanted or _FOLLOWS.match(wanted) or _STAND_IN.search(wanted)
    replaces = not applies and re.match(r"an? ", wanted)
    changes, phrasings = [], []
    for answers in references:
        kept = " ".join(answers[aspect] for aspect in aspects)
        alone = _joined(kept, re.sub(r"^an? ", "", wanted) if kept else wanted)
        for subject in _subjects(answers):
            rejected = any(old.split()[-1] in subject.split() for old in edit.unwanted)
            phrasings.append(alone if replaces or rejected else _joined(kept, _applied(wanted, subject)))
            changes.append(phrasings[-1] if applies else alone)
    # Where only the surface is said to stay, it is likely the subject that goes.
    surface = aspects and set(aspects) <= {
        "colour",
        *ASPECTS["pattern"].split(),
        *ASPECTS["material"].split(),
    }
    caption = changes[0] if surface else phrasings[0]
    extra = {"style": STYLE, "changes": changes, "phrasings": phrasings}
    return Caption(caption or text.strip(), references[0]["description"], extra)


def _subjects(answers: Mapping[str, str]) -> list[str]:
    """Two names for what the picture shows, the likelier first, without the colour that may be changing."""
    named = _COLOURS.sub("", answers["object"])
    described = _COLOURS.sub("", _HOLDER.sub("", answers["description"]))
    described = _AMOUNT.sub("", _SETTING.split(described)[0])
    return [named, described] if named in answers["description"] else [described, named]


def _applied(wanted: str, subject: str) -> str:
    if _STAND_IN.search(wanted):
        return _STAND_IN.sub(lambda _: subject, wanted, count=1)
    return f"{subject} {wanted}" if _FOLLOWS.match(wanted) else f"{wanted} {subject}"


def _joined(first: str, rest: str) -> str:
    """Both phrases, where the second does not repeat the first's words."""
    return " ".join([*first.split(), *(word for word in rest.split() if word not in first.split())])

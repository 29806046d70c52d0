"""Captions from a small MLLM, which describes a picture well and follows instructions badly.

It never sees the edit. It answers simple questions about the reference, and the edit is applied here.
"""

import re
from collections.abc import Mapping, Sequence

from more_itertools import unique_everseen

from square.item import Item
from square.mllms.base import Answer, Job, Request
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import REFERENCE_SIDE
from square.mllms.reading import without_thoughts
from square.pictures.images import thumbnail
from square.query import Caption, Query
from square.sqaf import english
from square.sqaf.edits import Edit, read_query
from square.sqaf.english import ASPECTS

STYLE = "describe"
PROMPTS = ("describe_colour", "describe_scene", "describe_aspect")
MAX_ASPECTS = 2
# Up to this many words make one phrase with the subject. A longer edit follows the whole description.
SHORT = 4

_OPENING = "A photo of"
_HUE = "black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown|beige|navy|teal|silver|gold"
# Only before another word: an orange is a fruit.
_COLOURS = re.compile(rf"\b(?:(?:light|dark|bright|pale) )?(?:{_HUE})(?:[ -]colou?red)?(?:,| and)? (?=\w)")
_POSED = r"placed|displayed|labell?ed|parked|lying|\w{3,}ing"
_SETTING = re.compile(rf" (?:on|in|with|at|that|against|next|near|under|is|are|{_POSED})\b|,")
_HOLDER = re.compile(r"^an? (?:hand|person) holding (?=\w)")
_AMOUNT = re.compile(r"^(?:(?:an?|the|some|many|several|two|three|four|(?:pair|bunch|group|pile)s? of) )+")
_STAND_IN = re.compile(r"\b(?:(?:one|kind|sort|type|version|variety)$|ones\b)")
_FOLLOWS = re.compile(r"(?:in|on|at|with|as|from|for|under|near|behind|made|still|\w{3,}ing)\b")


def is_described(written: Caption | None) -> bool:
    """Whether a small model's answers made it. Once a person has corrected it, it counts like any other."""
    if written is None or written.extra.get("style") != STYLE:
        return False
    made = [written.extra.get(name) for name in ("phrasings", "changes")]
    return any(isinstance(texts, list) and written.caption in texts for texts in made)


def quotes_reference(written: Caption) -> bool:
    """Whether it is the reference's description, followed by the edit."""
    return is_described(written) and written.caption.startswith(f"{written.reference_caption}, but ")


def describe_job(query: Query, prompts: Prompts) -> Job[Caption]:
    edit = read_query(query)
    aspects = _kept_aspects(query.text, edit)
    if not query.references or not (edit.wanted or aspects):
        # There is nothing to describe, or nothing to add to a description, and the encoder does best alone.
        return Job([], lambda _: Caption("", extra={"style": STYLE}))
    questions = _questions(query.references[0], aspects, prompts)

    def finish(answers: Sequence[Answer]) -> Caption:
        said = (without_thoughts(answer.text) or "" for answer in answers)
        texts = (text.removeprefix(_OPENING).strip(" .").lower() for text in said)
        return _compose(query.text, edit, dict(zip(questions, texts, strict=True)))

    return Job(list(questions.values()), finish)


def _questions(item: Item, aspects: list[str], prompts: Prompts) -> dict[str, Request]:
    image = [thumbnail(item.path, item.view, REFERENCE_SIDE)]
    scene = prompts.render("describe_scene", image=image)
    questions = {"description": Request(scene, max_tokens=12, prefill=_OPENING)}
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


def _compose(text: str, edit: Edit, answers: Mapping[str, str]) -> Caption:
    description = _finished(answers["description"])
    kept = [answer for aspect, answer in answers.items() if aspect != "description"]
    wanted = re.sub(r"^add ", "with ", edit.wanted.lower().strip(" ."))
    # The parser drops the word that tells "with a hood" from "a hood".
    if wanted and re.search(rf"\b(?:with|has|have) {re.escape(wanted)}", text.lower()) and not edit.unwanted:
        wanted = f"with {wanted}"
    phrase = _phrase(wanted, _subject(description), edit)
    if phrase is None:
        caption = f"{description}, but {wanted.replace(' but ', ', ')}" if description else wanted
    elif kept:
        words = re.sub(r"^an? ", "", phrase).split()
        caption = " ".join(unique_everseen([*" ".join(kept).split(), *words]))
    else:
        caption = phrase
    caption = caption.strip() or text.strip()
    return Caption(caption, description, {"style": STYLE, "phrasings": [caption]})


def _phrase(wanted: str, subject: str, edit: Edit) -> str | None:
    """The edit and the subject as one noun phrase, where the grammar is sure."""
    words = wanted.split()
    if len(words) > SHORT or "," in wanted or "and" in words:
        return None
    if _STAND_IN.search(wanted):
        return _STAND_IN.sub(lambda _: subject, wanted, count=1)
    if _FOLLOWS.match(wanted):
        return f"{subject} {wanted}"
    rejected = any(old.split()[-1] in subject.split() for old in edit.unwanted)
    # "A dress" and "shorts" replace the subject, and "green" and "shorter" apply to it.
    if rejected or re.match(r"an? ", wanted) or re.search(r"[^su]s$", wanted):
        return wanted
    return f"{wanted} {subject}" if len(words) <= 2 else None


def _finished(description: str) -> str:
    """Its first sentence, without a studio's wall, or the words that the token limit left hanging."""
    sentence = re.sub(r" (?:on|against) (?:a|the) \w+ (?:background|surface)", "", description.split(".")[0])
    words = sentence.split()
    while words and words[-1] in english.ARTICLES | english.FUNCTION_WORDS | {"of", "such"}:
        words.pop()
    return " ".join(words).rstrip(",")


def _subject(description: str) -> str:
    """What the picture shows, without its setting or the colour that may be changing."""
    return _AMOUNT.sub("", _SETTING.split(_COLOURS.sub("", _HOLDER.sub("", description)))[0])

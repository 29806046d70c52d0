"""Asks an MLLM to describe the wanted image and the reference."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from more_itertools import last

from square.errors import SquareError
from square.mllms.answers import is_refusal
from square.mllms.base import CUT_OFF, MLLM, Failure, Job, Request, done
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import query_fields, query_prompts
from square.mllms.reading import (
    field_name,
    find_json,
    is_correction,
    object_schema,
    without_fence,
    without_thoughts,
)
from square.mllms.wrappers import as_mllm
from square.query import Caption, Query
from square.sqaf import small_model
from square.system.files import clean_text, read_jsonl

# Each style that takes one call: its prompt, and the tokens that a local model may write.
_ONE_CALL = {
    "plain": ("caption", 128),
    "brief": ("caption_brief", 160),
    "detailed": ("caption_detailed", 400),
}
_TEXT = {"type": "string"}
_PHRASES = {"type": "array", "items": _TEXT}
# What each built-in prompt asks for, in its order.
_SCHEMAS = {
    "caption": object_schema(caption=_TEXT, reference_caption=_TEXT),
    "caption_brief": object_schema(reference_caption=_TEXT, caption=_TEXT, remove=_PHRASES, keep=_PHRASES),
    "caption_detailed": object_schema(
        reasoning=_TEXT,
        reference_caption=_TEXT,
        caption=_TEXT,
        detailed=_TEXT,
        add=_PHRASES,
        remove=_PHRASES,
        keep=_PHRASES,
    ),
}
STYLES = ("auto", "describe", *_ONE_CALL)
# The token limits that reworded prompts were released with. A cached answer's key holds its limit.
_RELEASED_TOKENS = {"caption_brief": 128, "caption_detailed": 400}
# Prose of more words than this is a model's reasoning, not a caption.
MAX_PROSE = 120
# The bounds on "remove" and "keep". Each phrase costs a pass through the text encoder.
MAX_PHRASES, MAX_PHRASE_LENGTH = 4, 60
_NOTHING = re.compile(r"\W*|none|nothing|null|n/a", re.IGNORECASE)
# What may stand before "caption" in a label, as in "2. Target caption" or "Here is the caption".
_BEFORE_LABEL = re.compile(r"^[\d_]*(?:(?:sure_)?here_i?s_(?:the|a|my)_)?(?:target_)?")
_LABEL_ABOVE_VALUE = re.compile(r"(caption\**:\**)\s+(?=[^:\n]+$)", re.IGNORECASE | re.MULTILINE)
_CAPTION_FIELD = re.compile(r'"caption"\s*:\s*"((?:[^"\\]|\\.)*)"')
_NEGATION = re.compile(r"^(?:no|not|without) ", re.IGNORECASE)


@dataclass(frozen=True)
class Captioner:
    prompts: Prompts
    style: str = "auto"

    def __post_init__(self) -> None:
        if self.style not in STYLES:
            raise SquareError(f"unknown caption style {self.style}; choose from {', '.join(STYLES)}")

    def suited_to(self, mllm: MLLM) -> "Captioner":
        """Resolves `auto`: a small model describes well and follows instructions badly."""
        if self.style != "auto":
            return self
        if as_mllm(mllm).small:
            return replace(self, style="describe")
        if self.prompts.is_own("caption_detailed") and not self.prompts.is_own("caption_brief"):
            return replace(self, style="detailed")
        return replace(self, style="brief")

    def prompt_names(self, queries: Sequence[Query]) -> list[str]:
        if self.style == "describe":
            return list(small_model.PROMPTS)
        return [_ONE_CALL[self.style][0], *(name for query in queries for name in query_prompts(query))]

    def job(self, query: Query) -> Job[Any]:
        if self.style == "describe":
            # A small model describes the reference, whose colour or style a query that borrows is leaving.
            return done(Caption("")) if query.borrowed else small_model.describe_job(query, self.prompts)
        if not query.text.strip() and not query.borrowed:
            # With no change asked for, the image says all that a caption could.
            return done(Caption(""))
        # What to avoid stays out: a caption that names it would attract it.
        fields = query_fields(replace(query, avoid=()), self.prompts)

        def request(name: str, max_tokens: int) -> Request:
            return Request(self.prompts.render(name, **fields), max_tokens=max_tokens, usable=_holds_caption)

        equivalents = tuple(request(*prompt) for prompt in self._equivalent_prompts())
        name, max_tokens = _ONE_CALL[self.style]
        schema = None if self.prompts.is_own(name) else _SCHEMAS[name]
        asked = replace(request(name, max_tokens), equivalents=equivalents, schema=schema)
        return Job([asked], lambda answers: parse_caption(answers[0].text))

    def _equivalent_prompts(self) -> list[tuple[str, int]]:
        """The other prompts, each with its token limit, whose cached answers serve for this style."""
        if self.style == "plain":
            return []
        equivalents = [self._as_released(_ONE_CALL[self.style][0])]
        if self.style == "brief" and not self.prompts.is_own("caption_brief"):
            # A detailed answer holds all that a brief one does.
            equivalents += [_ONE_CALL["detailed"], self._as_released("caption_detailed")]
        return equivalents

    def _as_released(self, name: str) -> tuple[str, int]:
        return name if self.prompts.is_own(name) else f"released/{name}", _RELEASED_TOKENS[name]


def _holds_caption(answer: str) -> bool:
    return isinstance(parse_caption(answer), Caption)


def parse_caption(answer: str) -> Caption | Failure:
    """Reads the JSON object that the prompts ask for, what is whole of a broken one, or bare prose."""
    text = without_thoughts(answer)
    if text is None:
        return Failure(CUT_OFF)
    if is_refusal(text):
        return Failure("the model refused")
    answers = _json_answers(text) or _prose_answers(text)
    captions = {" ".join(fields["caption"].split()) for fields in answers}
    if len(captions) != 1:
        return Failure("the answer holds several captions" if captions else "the answer holds no caption")
    fields = answers[-1]
    reference = fields.get("reference_caption")
    if not isinstance(reference, str):
        reference = ""
    known = ("reasoning", "detailed", "add", "keep", "remove")
    extra = {name: fields[name] for name in known if name in fields}
    return Caption(captions.pop(), reference.strip(), _with_clean_phrases(extra))


def _with_clean_phrases(fields: dict[str, Any]) -> dict[str, Any]:
    """These fields, in which "remove" and "keep" are short lists of short phrases, or else are absent."""
    cleaned = dict(fields)
    for name in ("keep", "remove"):
        value = cleaned.pop(name, None)
        texts = re.split("[,;]", value) if isinstance(value, str) else value
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            continue
        phrases = [clean_text(text)[:MAX_PHRASE_LENGTH].strip(" .") for text in texts]
        if name == "remove":
            phrases = [_NEGATION.sub("", phrase) for phrase in phrases]
        named = [phrase for phrase in dict.fromkeys(phrases) if not _NOTHING.fullmatch(phrase)]
        cleaned[name] = named[:MAX_PHRASES]
    return cleaned


def _json_answers(text: str) -> list[dict[str, Any]]:
    """The fields of each object that holds a caption, with those of the objects beside it that hold none."""
    if "{" not in text and re.search(r'"\w+"\s*:', text):
        text = "{" + text + "}"
    answers: list[dict[str, Any]] = []
    beside: dict[str, Any] = {}
    for found in find_json(text):
        named = found.fields_with("caption", "target_caption") or found.fields()
        fields = {name.removeprefix("target_"): value for name, value in named.items()}
        # Of several captions in one object, the repair library keeps only the last.
        captions = set(filter(_has_words, _CAPTION_FIELD.findall(text, found.start, found.end)))
        if len(captions) > 1:
            answers += [{"caption": caption} for caption in captions]
        elif "caption" not in fields:
            beside |= fields
        elif _has_words(fields["caption"]):
            if is_correction(text, found.start):
                answers.clear()
            answers.append(fields)
    return [beside | fields for fields in answers]


def _prose_answers(text: str) -> list[dict[str, Any]]:
    """An answer for each line that is labelled as the caption. Short prose with no label is one too."""
    labelled: dict[str, list[str]] = {"caption": [], "final_caption": [], "reference_caption": []}
    text = _LABEL_ABOVE_VALUE.sub(r"\1 ", without_fence(text))
    for line in text.splitlines():
        label, colon, value = line.partition(":")
        name = _BEFORE_LABEL.sub("", field_name(label))
        if colon and name in labelled and not label.lstrip().startswith(("{", '"')):
            labelled[name].append(value.strip('"* '))
    captions = labelled["final_caption"] or labelled["caption"]
    is_bare = not any(labelled.values()) and not re.search(r'\{|"\w+"\s*:', text)
    if is_bare and len(text.split()) <= MAX_PROSE:
        captions = [text.strip('"`\n ')]
    reference = last(labelled["reference_caption"], "")
    return [{"caption": caption, "reference_caption": reference} for caption in filter(_has_words, captions)]


def _has_words(value: Any) -> bool:
    return isinstance(value, str) and bool(re.search(r"\w", value))


def caption_row(query_id: str, result: Caption | Failure) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"id": query_id, "caption": "", "error": result.reason}
    return {
        "id": query_id,
        "caption": result.caption,
        "reference_caption": result.reference_caption,
        **result.extra,
    }


def caption_from_row(row: Mapping[str, Any]) -> Caption | None:
    extra = {name: value for name, value in row.items() if name not in ("id", "caption", "reference_caption")}
    if not str(row.get("caption") or "").strip():
        return None
    return Caption(str(row["caption"]), str(row.get("reference_caption") or ""), _with_clean_phrases(extra))


def read_caption_rows(path: Path) -> dict[str, dict[str, Any]]:
    """A user's captions file, by query id."""
    rows: dict[str, dict[str, Any]] = {}
    for number, row in read_jsonl(path):
        if not isinstance(row.get("id"), str | int) or not isinstance(row.get("caption"), str):
            raise SquareError(f'{path}, line {number}: needs an "id" and a "caption" that is text')
        query_id = str(row["id"]).strip()
        if query_id in rows:
            raise SquareError(f"{path}, line {number}: a second caption for query {query_id}")
        rows[query_id] = {**row, "id": query_id}
        for name in ("caption", "reference_caption"):
            if isinstance(row.get(name), str):
                rows[query_id][name] = clean_text(row[name])
    return rows

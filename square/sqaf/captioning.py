"""Asks an MLLM to describe the wanted image and the reference."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from square.errors import SquareError
from square.mllms.answers import is_refusal
from square.mllms.base import CUT_OFF, MLLM, Failure, Job, Request
from square.mllms.prompts import Prompts
from square.mllms.query_prompt import query_fields, task_prompt
from square.query import Caption, Query
from square.sqaf import small_model
from square.system.files import clean_text, read_jsonl

# Each style that takes one call: its prompt, and the tokens that a local model may write.
_ONE_CALL = {
    "plain": ("caption", 128),
    "brief": ("caption_brief", 128),
    "detailed": ("caption_detailed", 400),
}
MAX_PROSE = 120
STYLES = ("auto", "describe", *_ONE_CALL)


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
        if getattr(mllm, "small", False):
            return replace(self, style="describe")
        own = self.prompts.is_own("caption_detailed") and not self.prompts.is_own("caption_brief")
        return replace(self, style="detailed" if own else "brief")

    def prompt_names(self, queries: Sequence[Query]) -> list[str]:
        if self.style == "describe":
            return list(small_model.PROMPTS)
        return [_ONE_CALL[self.style][0], *map(task_prompt, queries)]

    def job(self, query: Query) -> Job[Any]:
        if self.style == "describe":
            return small_model.describe_job(query, self.prompts)
        if not query.text.strip():
            # With no change asked for, the image says all that a caption could.
            return Job([], lambda _: Caption(""))
        # What to avoid stays out: a caption that names it would attract it.
        fields = query_fields(replace(query, avoid=()), self.prompts)

        def request(style: str) -> Request:
            name, max_tokens = _ONE_CALL[style]
            return Request(self.prompts.render(name, **fields), max_tokens=max_tokens)

        asked = replace(request(self.style), usable=lambda text: isinstance(parse_caption(text), Caption))
        if self.style == "brief" and not self.prompts.is_own("caption_brief"):
            # A detailed answer holds the same two captions, so one that was paid for serves.
            asked = replace(asked, equivalents=(request("detailed"),))
        return Job([asked], lambda answers: parse_caption(answers[0].text))


def parse_caption(answer: str) -> Caption | Failure:
    """Reads the JSON object that the prompts ask for, what is whole of a broken one, or bare prose."""
    text = answer.rpartition("</think>")[2]
    if is_refusal(text):
        return Failure("the model refused")
    if "<think>" in text:
        return Failure(CUT_OFF)
    fields = _json_fields(text) if re.search(r'\{|"\w+"\s*:', text) else _prose_fields(text)
    caption, reference = fields.pop("caption", None), fields.pop("reference_caption", "")
    if not isinstance(caption, str) or not re.search(r"\w", caption):
        return Failure("the answer holds no caption")
    extra: dict[str, Any] = {
        name: fields[name] for name in ("reasoning", "detailed", "add", "keep", "remove") if name in fields
    }
    return Caption(" ".join(caption.split()), reference.strip() if isinstance(reference, str) else "", extra)


def _json_fields(text: str) -> dict[str, Any]:
    from json_repair import loads

    # A value that was cut off runs on into this mark, and is left out.
    cut = "\u241e"
    try:
        found = loads((text[text.find("{") :] if "{" in text else "{" + text + "}") + cut)
    except (ValueError, RecursionError):
        return {}
    objects = [one for one in (found if isinstance(found, list) else [found]) if isinstance(one, dict)]
    return {name: value for one in objects for name, value in one.items() if cut not in str(value)}


def _prose_fields(text: str) -> dict[str, Any]:
    fields = {}
    for line in text.splitlines():
        label, colon, value = line.partition(":")
        name = "_".join(re.findall("[a-z]+", label.lower())).removeprefix("target_")
        if colon and name in ("caption", "reference_caption"):
            fields[name] = value.strip('"* ')
    # Longer prose is a model's reasoning.
    return fields or ({"caption": text.strip('"`\n ')} if len(text.split()) <= MAX_PROSE else {})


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
    return Caption(str(row["caption"]), str(row.get("reference_caption") or ""), extra)


def read_caption_rows(path: Path) -> dict[str, dict[str, Any]]:
    """A user's captions file, by query id."""
    rows: dict[str, dict[str, Any]] = {}
    for number, row in read_jsonl(path):
        if not isinstance(row.get("id"), str | int) or not isinstance(row.get("caption"), str):
            raise SquareError(f'{path}, line {number}: needs an "id" and a "caption" that is text')
        query_id = str(row["id"]).strip()
        if query_id in rows:
            raise SquareError(f"{path}, line {number}: a second caption for query {query_id}")
        texts = {
            k: clean_text(row[k]) for k in ("caption", "reference_caption") if isinstance(row.get(k), str)
        }
        rows[query_id] = {**row, **texts, "id": query_id}
    return rows
